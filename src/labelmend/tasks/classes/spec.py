"""The choices that decide a classifier. Their declared fields make up its cache key."""

from dataclasses import dataclass, field

from labelmend.core.dataset import Head, Sample
from labelmend.models.vectors import STRONG_VIEWS, Vectors
from labelmend.storage.keys import keyed_by


def image_digests(samples: list[Sample]) -> list[str]:
    """Return what identifies a set of images, whatever their names, order and labels."""
    return sorted({sample.digest for sample in samples})


@dataclass(frozen=True)
class ClassifierSpec:
    """What to classify, from which vectors, and how. The last four fields are the options."""

    heads: list[Head]
    vectors: Vectors
    pool: list[Sample] = field(repr=False, metadata=keyed_by(image_digests))
    """The images that any model of the run may learn from. Their labels are never read."""
    method: str = "auto"
    tune_blocks: int = 0
    epochs: int = 0
    imbalance: str = "none"

    def views(self) -> tuple[int, ...]:
        """Return the numbers of the views that the method needs. View 0 is the plain image."""
        return (0,) if self.method == "auto" else (0, *STRONG_VIEWS)
