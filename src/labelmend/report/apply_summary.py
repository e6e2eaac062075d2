"""The summary of `apply`."""

from labelmend.report.base_summary import BaseSummary
from labelmend.review.settings import ApplySettings


class ApplySummary(BaseSummary):
    """What `apply` changed, and what it left alone."""

    task: str
    format: str
    images: int
    reviewed_images: int
    """The images that the decisions are about, or that the export annotates."""
    changed_images: int
    changes: dict[str, int]
    """The number of changes of each kind."""
    conflicts: int
    """The disagreements between reviewers. They are listed in `review.csv`."""
    images_to_review: int
    """The images in `review.csv`, for which something could not be applied."""
    notes: list[str]
    settings: ApplySettings
    dataset_digest: str

    def sentences(self) -> list[str]:
        return [
            f"Images reviewed: {self.reviewed_images}. Changed: {self.changed_images}."
            f" Left for review: {self.images_to_review}. Conflicts: {self.conflicts}.",
            *self.notes,
        ]

    def addresses(self) -> dict[str, str]:
        outputs = {"Dataset": "dataset", "Changes": "changes.csv"}
        if self.images_to_review or self.notes:
            outputs["Left for review"] = "review.csv"
        return {title: f"{self.settings.out.rstrip('/')}/{name}" for title, name in outputs.items()}
