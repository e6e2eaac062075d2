"""Train and run segmentation models. torch is imported only when one of them is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labelmend.core.dataset import Sample
from labelmend.models.features import FeatureStore
from labelmend.models.views import Views
from labelmend.tasks.masks.config import SegmenterConfig

if TYPE_CHECKING:
    from labelmend.tasks.masks.segment import ImageSegmenter


@dataclass(frozen=True)
class MaskLearner(SegmenterConfig):
    """The mask task's implementation of the `Learner` protocol."""

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        """Store the backbone's tokens for each image."""
        features.ensure(([Views(sample, self.grid)] for sample in samples), "embed", len(samples))

    def dry_run(self, features: FeatureStore) -> None:
        """Load the backbone, so that a run fails early if that cannot be done."""
        features.network()

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        """Return the weights of a model trained on the samples' labelled pixels."""
        from labelmend.tasks.masks.train import train

        return train(self, samples, features, seed, name)

    def map_images[Result](
        self,
        function: Callable[[ImageSegmenter], Result],
        model: bytes,
        samples: list[Sample],
        features: FeatureStore,
        name: str,
    ) -> list[Result]:
        """Run the model on each image, and return what `function` makes of its predictions."""
        from labelmend.tasks.masks.segment import map_images

        return map_images(function, model, self.grid, samples, features, name)
