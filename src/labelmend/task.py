"""What the steps need of a task. They never look inside the bytes that they pass on."""

from typing import TYPE_CHECKING, Protocol

from labelmend.boxes.task import BoxTask
from labelmend.dataset import Dataset, Sample
from labelmend.features.views import Views
from labelmend.settings import Settings
from labelmend.verdict import Verdict

if TYPE_CHECKING:
    from labelmend.features.store import Features


class Task(Protocol):
    name: str

    def views(self, sample: Sample) -> list[Views]:
        """What must be embedded of an image before any fold trains."""

    def train(self, samples: list[Sample], features: "Features", seed: int, name: str) -> bytes:
        """A model. `name` is shown beside the progress."""

    def predict(
        self, model: bytes, samples: list[Sample], features: "Features", name: str
    ) -> bytes:
        """All that needs the model or the pixels."""

    def score(self, predictions: bytes) -> bytes:
        """One fold's predictions held against the labels."""

    def merge(self, scores: list[bytes]) -> Verdict:
        """Every fold's scores on one scale. Their order does not matter."""


def task_for(dataset: Dataset, settings: Settings) -> Task:
    return BoxTask(dataset, settings)
