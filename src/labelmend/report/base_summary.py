"""What the summaries of all verbs share. A summary is both `summary.json` and the API's result."""

import platform
from abc import abstractmethod
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, Field

from labelmend.report.data_frames import Rows, data_frame

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
PACKAGES = ("labelmend", "torch", "timm", "numpy", "scipy", "scikit-learn", "pillow")
"""The packages whose versions can change a result."""


def _installed_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


class StepCost(BaseModel):
    """What one step cost, on one fold or shard."""

    seconds: float
    embedded: int = 0
    """The number of views that went through the backbone."""
    trained: int = 0
    """The number of models that were trained."""
    bytes_read: int = 0


class CountTable(NamedTuple):
    """A table of two columns: a name and a count."""

    headings: tuple[str, str]
    counts: dict[str, int]


class BaseSummary(BaseModel):
    """The versions and costs of a run, and the ways in which its results are presented."""

    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = Field(default_factory=_installed_versions)
    seconds: dict[str, float] = {}
    """The time of each step, summed over its folds or shards."""
    bytes_read: dict[str, int] = {}
    """The bytes that each step read from the dataset and the cache, summed in the same way."""

    def set_costs(self, costs: dict[str, StepCost]) -> None:
        """Sum the costs by step. A key is a step's name and any fold or shard, as in `embed 2`."""
        self.seconds, self.bytes_read = {}, {}
        for name, cost in costs.items():
            step = name.split()[0]
            self.seconds[step] = round(self.seconds.get(step, 0) + cost.seconds, 2)
            self.bytes_read[step] = self.bytes_read.get(step, 0) + cost.bytes_read

    @abstractmethod
    def sentences(self) -> list[str]:
        """Return the result in a few sentences, for the terminal and for Kubeflow."""

    def addresses(self) -> dict[str, str]:
        """Return the addresses of the main outputs, by the titles that the terminal shows."""
        return {}

    def metrics(self) -> dict[str, float | None]:
        """Return the numbers that Kubeflow logs for the run. None marks one that is unknown."""
        return {}

    def count_tables(self) -> list[CountTable]:
        """Return the tables that Kubeflow shows below the sentences."""
        return []

    def summary_tables(self) -> dict[str, Rows]:
        """Return the rows of each table that lies within the summary, by the table's name."""
        return {}

    def table(self, name: str) -> DataFrame:
        """Return a table of this summary, or a CSV file of this run, as a pandas `DataFrame`.

        Args:
            name: A key of `summary_tables()` such as "classes", or a file such as "ranking".

        Raises:
            InputError: The run has no such table, or pandas is not installed.

        Example:
            >>> labelmend.audit("my-dataset", out="audit").table("ranking").head(20)
        """
        settings = self.model_dump(include={"settings"})["settings"]
        return data_frame(name, self.summary_tables(), settings["out"], settings["endpoint"])

    @property
    def gate_failure(self) -> str:
        """The reason why the run fails its `fail_above`. It is empty if the run passes."""
        return ""
