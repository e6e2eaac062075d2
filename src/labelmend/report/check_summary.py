"""The summary of `check`."""

from labelmend.core.settings import Settings
from labelmend.report.base_summary import BaseSummary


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
    notes: list[str]
    settings: Settings
    dataset_digest: str

    def sentences(self) -> list[str]:
        findings = ", ".join(f"{count} {kind}" for kind, count in self.findings.items())
        sentences = [
            f"{self.images} images ({self.format}, {self.task}),"
            f" {self.unlabelled_images} unlabelled.",
            f"Findings: {findings or 'none'}.",
        ]
        sizes = sorted((sum(by_split.values()), name) for name, by_split in self.classes.items())
        if sizes:
            (fewest, rarest), (most, commonest) = sizes[0], sizes[-1]
            sentences.append(
                f"{len(sizes)} classes, from {fewest} images ({rarest}) to {most} ({commonest})."
            )
        return sentences + self.notes

    def addresses(self) -> dict[str, str]:
        return {"Findings": f"{self.settings.out.rstrip('/')}/findings.csv"}
