"""What each step of an audit or a mend works with, and the results that runs share."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field

from labelmend.containers import open_data
from labelmend.dataset import Dataset, Sample
from labelmend.errors import LabelmendError
from labelmend.features.backbone import Backbone
from labelmend.features.store import Features
from labelmend.images import Pictures, digest
from labelmend.report.summary import PACKAGES
from labelmend.review.decisions import Decision, Review
from labelmend.settings import FLOAT32, Settings
from labelmend.storage import Store, open_store
from labelmend.task import Learner, task_for


class Manifest(BaseModel):
    settings: Settings
    dataset: Dataset
    backbone: Backbone
    decisions: list[Decision] = []
    inputs: str = ""
    """A digest of the other files that the options name."""
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)


class Run:
    def __init__(self, manifest: Manifest) -> None:
        self.settings, self.dataset = settings, dataset = manifest.settings, manifest.dataset
        self.name = manifest.run
        self.stores: dict[str, Store] = {}
        self.data = self.stores[""] = open_data(settings.data, settings.endpoint, settings.images)
        self.review = Review(manifest.decisions, dataset)
        self.task = task_for(dataset, settings)
        pictures = Pictures(self.data, dataset.deep_white)
        self.features = Features(
            self.store(settings.cache), pictures, manifest.backbone, settings.endpoint
        )
        self.trained = 0
        """How many models were trained, as opposed to being found in the cache."""
        self._context = f"{manifest.backbone.folder} {manifest.inputs} {dataset.deep_white}"
        self._context += os.environ.get(FLOAT32, "")

    def store(self, address: str) -> Store:
        if address not in self.stores:
            self.stores[address] = open_store(address, self.settings.endpoint)
        return self.stores[address]

    def embed(self, samples: list[Sample]) -> None:
        """A note that it was done spares a rerun even the import of torch.

        Should entries be lost later, whichever step needs them makes them again.
        """

        def embed() -> bytes:
            self.task.judge.embed(samples, self.features)
            return b""

        self._reused(self._name("embedded", repr(self.task.judge), samples), embed, "embed")

    def train(self, learner: Learner, samples: list[Sample], seed: int, name: str) -> bytes:
        """On those of the samples that may be trained on."""
        samples = [s for s in samples if not s.damaged and not self.settings.reserves(s.split)]

        def train() -> bytes:
            self.trained += 1
            return learner.train(samples, self.features, seed, name)

        return self._reused(self._name("models", f"{learner!r} {seed}", samples), train, name)

    def predict(self, model: bytes, samples: list[Sample], name: str) -> bytes:
        def predict() -> bytes:
            return self.task.predict(model, samples, self.features, name)

        if not model:  # the user's own predictions, which are quicker read again
            return predict()
        return self._reused(
            self._name("predictions", f"{self.task.judge!r} {digest(model)}", samples),
            predict,
            name,
        )

    def _name(self, kind: str, how: str, of: list[Sample]) -> str:
        """Of all that decides a result, which a threshold or the score does not."""
        samples = (sample.model_dump_json() for sample in of)
        return f"{kind}/{digest(' '.join([code_digest(), self._context, how, *samples]).encode())}"

    def _reused(self, stored: str, make: Callable[[], bytes], name: str) -> bytes:
        """An entry begins with the digest of the rest. A damaged one is made again."""
        with suppress(FileNotFoundError):
            stated, _, content = self.features.store.read(stored).partition(b"\n")
            if stated == digest(content).encode():
                return content
        try:
            made = make()
        except (RuntimeError, MemoryError, ArithmeticError) as error:  # as torch and NumPy raise
            raise LabelmendError(f"{name} failed: {error!r}") from error
        self.features.store.write(stored, digest(made).encode() + b"\n" + made)
        return made


@cache
def code_digest() -> str:
    """Changes with labelmend's source and with the libraries that it computes by."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    own = (path for path in sources if path.parent.name not in ("components", "pipelines"))
    return digest(b"".join(map(Path.read_bytes, own))) + "".join(map(version, PACKAGES))
