"""The summary of `check`."""

from labelmend.core.settings import Settings
from labelmend.report.base_summary import BaseSummary
from labelmend.report.data_frames import Rows, class_count_rows
from labelmend.report.duplicate_groups import DUPLICATES, duplicates_sentences


class CheckSummary(BaseSummary):
    """What `check` read and found."""

    task: str
    format: str
    images: int
    unlabelled_images: int
    findings: dict[str, int]
    """The number of findings of each kind."""
    classes: dict[str, dict[str, int]]
    """For each class, the number of images in each split that have it."""
    duplicate_images: int = 0
    duplicate_groups: int = 0
    """The numbers of images and of groups in `duplicates.csv`."""
    notes: list[str]
    settings: Settings
    dataset_digest: str

    def sentences(self) -> list[str]:
        findings = ", ".join(f"{count} {kind}" for kind, count in self.findings.items())
        sentences = [
            f"{self.images} images ({self.format}, {self.task}),"
            f" {self.unlabelled_images} unlabelled.",
            f"Findings: {findings or 'none'}.",
            *duplicates_sentences(self.duplicate_images, self.duplicate_groups),
        ]
        sizes = sorted((sum(by_split.values()), name) for name, by_split in self.classes.items())
        if sizes:
            (fewest, rarest), (most, commonest) = sizes[0], sizes[-1]
            sentences.append(
                f"{len(sizes)} classes, from {fewest} images ({rarest}) to {most} ({commonest})."
            )
        return sentences + self.notes

    def addresses(self) -> dict[str, str]:
        outputs = {"Findings": "findings.csv"}
        if self.duplicate_groups:
            outputs["Duplicates"] = DUPLICATES
        return {title: f"{self.settings.out.rstrip('/')}/{name}" for title, name in outputs.items()}

    def summary_tables(self) -> dict[str, Rows]:
        return {"classes": class_count_rows(self.classes)}
