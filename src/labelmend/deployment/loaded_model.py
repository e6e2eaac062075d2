"""A saved model that a program holds in memory. It runs the same code as `predict`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import batched, groupby
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from labelmend.core.dataset import Sample, TaskKind, cell_of
from labelmend.core.geometry import as_array
from labelmend.core.progress import SILENT
from labelmend.core.settings import LoadModelSettings
from labelmend.data import mask_files
from labelmend.data.images import ImageLoader
from labelmend.deployment.given_images import GivenImage, as_images, stage
from labelmend.deployment.results import BoxResult, ClassResult, MaskResult
from labelmend.models import saved
from labelmend.models.features import FeatureStore
from labelmend.models.network import Network, tuned_network
from labelmend.models.vectors import Vectors
from labelmend.storage.memory import Memory
from labelmend.tasks.classes.classifier import Classifier
from labelmend.tasks.registry import predictor_for

if TYPE_CHECKING:
    from torch import Tensor

IMAGES_AT_ONCE = 64
"""Only this many images, and their features, are held at a time."""


@dataclass
class _FeaturesInMemory(FeatureStore):
    """Features that stay in memory even for a tuned backbone, which is built only once."""

    tuned_networks: list[Network] = field(default_factory=list)

    @contextmanager
    def with_tuned(self, weights: dict[str, Tensor]) -> Iterator[Self]:
        if weights:
            yield replace(self, store=Memory(), tuned=self._network_with(weights))
        else:
            yield self

    def _network_with(self, weights: dict[str, Tensor]) -> Network:
        for network in self.tuned_networks:
            state = network.state_dict()
            if all(state[name].equal(tensor.to(state[name])) for name, tensor in weights.items()):
                return network
        network = tuned_network(self.backbone, self.endpoint, weights)
        self.tuned_networks.append(network)
        return network


class Model[Result](ABC):
    """A model that `labelmend.load_model` has loaded.

    Attributes:
        task: "boxes", "classes" or "masks".
        classes: The names that class indices and probabilities refer to.
    """

    def __init__(self, card: saved.ModelCard, weights: bytes, settings: LoadModelSettings) -> None:
        self.task: TaskKind = card.task
        self.classes = list(card.classes)
        self._card, self._weights, self._settings = card, weights, settings
        self._predictor = predictor_for(card)
        self._tuned_networks: list[Network] = []

    def predict(self, images: GivenImage | Iterable[GivenImage]) -> list[Result]:
        """Return one result for each image, in order.

        Args:
            images: PIL images, RGB or greyscale arrays, and paths or `s3://` addresses of image
                files, in any mixture. One image may be given alone, and still gives a list.

        Raises:
            InputError: One of the images cannot be read.
        """
        results: list[Result] = []
        backbone, endpoint = self._card.backbone, self._settings.endpoint
        with SILENT.set(True):
            for batch in batched(enumerate(as_images(images)), IMAGES_AT_ONCE, strict=False):
                store = Memory()
                samples = [stage(image, position, store, endpoint) for position, image in batch]
                for white, alike in groupby(samples, self._deep_white):
                    features = _FeaturesInMemory(
                        store,
                        ImageLoader(store, white),
                        backbone,
                        endpoint,
                        tuned_networks=self._tuned_networks,
                    )
                    results += self._results(list(alike), features)
        return results

    def _deep_white(self, sample: Sample) -> int:
        """Return the value of white in an image of more than 8 bits. No other image has a say."""
        return self._card.deep_white or (1 << max(1, sample.deep_peak.bit_length())) - 1

    @abstractmethod
    def _results(self, samples: list[Sample], features: FeatureStore) -> Iterator[Result]:
        """Yield the result for each sample."""


class BoxModel(Model[BoxResult]):
    """A detector."""

    def _results(self, samples: list[Sample], features: FeatureStore) -> Iterator[BoxResult]:
        predictions = self._predictor(self._weights, samples, features, "predict")
        for sample, prediction in zip(samples, predictions, strict=True):
            boxes = prediction.without_boxes_below(self._settings.min_confidence).labels
            yield BoxResult(
                xyxy=as_array([sample.in_pixels(box.xyxy) for box in boxes if box.xyxy]),
                confidences=np.array([box.confidence for box in boxes]),
                class_ids=np.array([self.classes.index(box.label) for box in boxes], np.int64),
                labels=[box.label for box in boxes],
            )


class ClassModel(Model[ClassResult]):
    """A classifier of whole images."""

    def _results(self, samples: list[Sample], features: FeatureStore) -> Iterator[ClassResult]:
        card = self._card
        classifier = Classifier(card.heads, Vectors(samples, card.grid, opinion=card.opinion), [])
        for probabilities in np.exp(classifier.run(self._weights, samples, features)):
            labels, confidences = {}, {}
            for column in dict.fromkeys(head.column for head in card.heads):
                heads = [head for head in card.heads if head.column == column]
                names = (head.classes[head.part_of(probabilities).argmax()] for head in heads)
                labels[column] = cell_of(heads, names)
                confidences[column] = min(float(h.part_of(probabilities).max()) for h in heads)
            yield ClassResult(labels, confidences, probabilities)


class MaskModel(Model[MaskResult]):
    """A segmenter."""

    def _results(self, samples: list[Sample], features: FeatureStore) -> Iterator[MaskResult]:
        for prediction in self._predictor(self._weights, samples, features, "predict"):
            yield MaskResult(
                mask=mask_files.pixels_of(mask_files.from_base64(prediction.mask)),
                confidence=prediction.labels[0].confidence,
                labels=[label.label for label in prediction.labels],
            )


def load_model(settings: LoadModelSettings) -> BoxModel | ClassModel | MaskModel:
    """Read a saved model and run it once, so that its networks are loaded before the first call."""
    card, weights = saved.load(settings.model, settings.endpoint)
    types: dict[TaskKind, type[BoxModel | ClassModel | MaskModel]]
    types = {"boxes": BoxModel, "classes": ClassModel, "masks": MaskModel}
    model = types[card.task](card, weights, settings)
    if card.kind != "yolo":  # Each call of a YOLO model starts a process of its own.
        model.predict(Image.new("RGB", (32, 32)))
    return model
