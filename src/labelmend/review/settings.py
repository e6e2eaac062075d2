"""The settings of `review` and `apply`."""

from typing import Self

from pydantic import model_validator

from labelmend.core.options import ApplyOptions, ReadingOptions, ReviewOptions
from labelmend.core.settings import Settings


class ReviewSettings(ReviewOptions):
    """Everything that decides how one review is served."""

    results: str


class ApplySettings(ApplyOptions):
    """Everything that decides one run of `apply`."""

    data: str
    out: str

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.decisions) == bool(self.from_):
            raise ValueError("give either --decisions or --from")
        return self

    def for_reading(self) -> Settings:
        """Return the settings with which the dataset is read and its copy is written."""
        shared = self.model_dump(include={*ReadingOptions.model_fields, "data", "out", "cache"})
        return Settings(verb="select", **shared)  # like `select`, it needs no label to begin with
