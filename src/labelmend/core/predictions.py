"""What a saved model predicts for an image, in one form for all tasks."""

from pydantic import BaseModel, ConfigDict, Field

from labelmend.core.dataset import Xyxy


class PredictedLabel(BaseModel):
    """A box, the class of one head, or a class that occurs in a predicted mask."""

    label: str
    confidence: float
    xyxy: Xyxy | None = None


class ImagePrediction(BaseModel):
    """All that a model predicts for one image. The aliases are the keys in `proposals.json`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    labels: list[PredictedLabel] = Field(alias="found")
    mask: str = ""
    """A PNG of class indices, in base64."""
    uncertainty: float = Field(default=0, alias="doubt")
    """How unsure the model is, and so how much it could learn from labels for this image."""

    def without_boxes_below(self, confidence: float) -> ImagePrediction:
        """Return a copy without the boxes of a lower confidence. Other labels stay."""
        kept = [label for label in self.labels if not label.xyxy or label.confidence >= confidence]
        return self.model_copy(update={"labels": kept})
