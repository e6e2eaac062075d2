"""The summary of `predict`."""

from collections import Counter
from typing import Self

from labelmend.core.dataset import Dataset
from labelmend.core.predictions import ImagePrediction
from labelmend.core.settings import PredictSettings
from labelmend.report.base_summary import BaseSummary, CountTable
from labelmend.tasks.labels import labels_for


class PredictionSummary(BaseSummary):
    """What a saved model predicted for a set of images."""

    images: int
    detections: dict[str, int]
    """The number of predictions of each class. For masks, it counts the images that show it."""
    unreadable_images: dict[str, str]
    """The cause, for each image that could not be read."""
    settings: PredictSettings
    dataset_digest: str
    model_digest: str

    @classmethod
    def of(
        cls,
        settings: PredictSettings,
        images: Dataset,
        predictions: dict[str, ImagePrediction],
        model_digest: str,
    ) -> Self:
        """Summarise the predictions, which are keyed by the paths of the images."""
        labels = labels_for(images)
        counts = Counter[str]()
        for prediction in predictions.values():
            counts.update(labels.predicted_classes(prediction))
        return cls(
            images=len(images.samples),
            detections={name: counts[name] for name in images.classes},
            unreadable_images={finding.image: finding.detail for finding in images.lint},
            settings=settings,
            dataset_digest=images.digest(),
            model_digest=model_digest,
        )

    def sentences(self) -> list[str]:
        return [f"Images: {self.images}. Unreadable: {len(self.unreadable_images)}."]

    def metrics(self) -> dict[str, float | None]:
        return {"images": self.images, "unreadable_images": len(self.unreadable_images)}

    def count_tables(self) -> list[CountTable]:
        return [CountTable(("class", "predictions"), self.detections)]
