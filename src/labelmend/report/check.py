"""The summary of `check`."""

from labelmend.core.settings import Settings
from labelmend.report.summary import Costed


class CheckSummary(Costed):
    task: str
    format: str
    images: int
    unlabelled_images: int
    findings: dict[str, int]
    """By kind."""
    classes: dict[str, dict[str, int]]
    """For each class, the images of each split that have it."""
    notes: list[str]
    settings: Settings
    dataset_digest: str

    def sentences(self) -> list[str]:
        found = ", ".join(f"{count} {kind}" for kind, count in self.findings.items())
        said = [
            f"{self.images} images ({self.format}, {self.task}),"
            f" {self.unlabelled_images} unlabelled.",
            f"Findings: {found or 'none'}.",
        ]
        if sizes := sorted((sum(own.values()), name) for name, own in self.classes.items()):
            (fewest, rarest), (most, commonest) = sizes[0], sizes[-1]
            said.append(
                f"{len(sizes)} classes, from {fewest} images ({rarest}) to {most} ({commonest})."
            )
        return said + self.notes

    def addresses(self) -> dict[str, str]:
        return {"Findings": f"{self.settings.out.rstrip('/')}/findings.csv"}
