"""The settings and the summary of `split`."""

from typing import Self

from pydantic import model_validator

from labelmend.core.dataset import Split
from labelmend.core.options import ReadingOptions, SplitOptions
from labelmend.core.settings import Settings
from labelmend.report.base_summary import BaseSummary
from labelmend.report.data_frames import Rows, class_count_rows

SPLITS = "splits.csv"


class SplitSettings(SplitOptions):
    """Everything that decides one run of `split`."""

    data: str
    out: str

    @model_validator(mode="after")
    def _usable_shares(self) -> Self:
        if not 0 < self.val + self.test < 1:
            raise ValueError("--val and --test must add up to more than 0 and less than 1")
        return self

    @property
    def shares(self) -> dict[Split, float]:
        """The share of the labelled images that each split should get."""
        return {"train": 1 - self.val - self.test, "val": self.val, "test": self.test}

    def for_reading(self) -> Settings:
        """Return the settings with which the dataset is read and its copy is written."""
        shared = {*ReadingOptions.model_fields, "data", "out", "group", "seed"}
        return Settings.parse(verb="check", **self.model_dump(include=shared))


class SplitSummary(BaseSummary):
    """How `split` divided the images."""

    task: str
    format: str
    images_per_split: dict[str, int]
    groups: int
    """The number of groups of images that had to stay together."""
    repaired: bool
    """Whether the dataset had splits already, so that only its leaks were repaired."""
    moved_images: int
    """The images whose split has changed."""
    left_out_images: int
    classes: dict[str, dict[str, int]]
    """For each class, the number of images in each split that have it."""
    notes: list[str]
    settings: SplitSettings
    dataset_digest: str

    def sentences(self) -> list[str]:
        sizes = ", ".join(f"{count} {split}" for split, count in self.images_per_split.items())
        sentences = [f"Images: {sizes}. Groups: {self.groups}. Left out: {self.left_out_images}."]
        if self.repaired:
            sentences.append(
                "The dataset has splits already, so --val and --test do not apply."
                f" Images moved to repair leaks: {self.moved_images}."
            )
        return sentences + self.notes

    def addresses(self) -> dict[str, str]:
        outputs = {"Dataset": "dataset", "Splits": SPLITS}
        return {title: f"{self.settings.out.rstrip('/')}/{name}" for title, name in outputs.items()}

    def summary_tables(self) -> dict[str, Rows]:
        return {"classes": class_count_rows(self.classes)}
