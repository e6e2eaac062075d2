"""What the steps need of a task. They never look inside the bytes that they pass on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from labelmend.boxes.task import BoxTask, box_finder
from labelmend.classes.task import ClassTask, class_finder
from labelmend.dataset import Answer, Dataset, Sample
from labelmend.features.store import Features
from labelmend.folds import Folds
from labelmend.masks.task import MaskTask, mask_finder
from labelmend.saved import Card
from labelmend.settings import Settings
from labelmend.verdict import Figures, Mending, Verdict

if TYPE_CHECKING:
    from labelmend.run import Run


class Learner(Protocol):
    """Its `repr` must tell all that decides its models, since they are stored under it."""

    def embed(self, samples: list[Sample], features: Features) -> None:
        """Store what it will need of the images of one shard."""

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        """A model. `name` is shown beside the progress."""

    def rehearse(self, features: Features) -> None:
        """Load what it would train, to fail now if that cannot be done."""


class Task(Protocol):
    name: str

    @property
    def judge(self) -> Learner:
        """What the folds train."""

    @property
    def learner(self) -> Learner:
        """What mend trains."""

    def check_inputs(self) -> str:
        """Read the files that the options name, and return their digest."""

    def predict(self, model: bytes, samples: list[Sample], features: Features, name: str) -> bytes:
        """All of an audit that needs the model or the pixels."""

    def score(self, predictions: bytes) -> bytes:
        """One fold's predictions held against the labels."""

    def merge(self, scores: list[bytes]) -> Verdict:
        """Every fold's scores on one scale. Their order does not matter."""

    def reconsider(self, first: Verdict, folds: Folds, run: "Run") -> Verdict:
        """What mend acts on, after any further training that this takes."""

    def propose(self, verdict: Verdict, confidence: float) -> Mending:
        """The fixes and pseudo-labels that are this probable, and what stays in doubt."""

    def mended(self, decided: Mending) -> list[Sample]:
        """The dataset to retrain on."""

    def evaluate(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> Figures:
        """How well the learner's model agrees with the labels of these samples."""

    def describe(self) -> Card:
        """What it takes to run the learner's model again."""


Finder = Callable[[bytes, list[Sample], Features, str], list[Answer]]


def task_for(dataset: Dataset, settings: Settings) -> Task:
    kinds: dict[str, Callable[[Dataset, Settings], Task]]
    kinds = {"boxes": BoxTask, "classes": ClassTask, "masks": MaskTask}
    return kinds[dataset.task](dataset, settings)


def finder_for(card: Card) -> Finder:
    return {"boxes": box_finder, "classes": class_finder, "masks": mask_finder}[card.task](card)
