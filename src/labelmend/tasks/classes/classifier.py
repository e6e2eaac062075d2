"""The learner for class labels. Only training or running it imports torch."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Sample
from labelmend.models.features import FeatureStore
from labelmend.tasks.classes.spec import ClassifierSpec


class Classifier(ClassifierSpec):
    """Trains and runs the models that its fields describe."""

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        """Store the vectors of every view that training will need of these images."""
        for view in self.views():
            self.vectors.embed(samples, features, view)

    def dry_run(self, features: FeatureStore) -> None:
        """Load the backbone, so that a run fails early if it cannot."""
        features.network()

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        """Return a model trained on these samples. `name` is shown beside the progress."""
        from labelmend.tasks.classes.training import train

        return train(self, samples, features, seed, name)

    def run(
        self, model: bytes, samples: list[Sample], features: FeatureStore
    ) -> NDArray[np.float32]:
        """Return log-probabilities as [images, classes of all heads]."""
        from labelmend.tasks.classes.inference import log_probabilities

        return log_probabilities(model, self.heads, self.vectors, samples, features)
