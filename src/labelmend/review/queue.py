"""Read a run's results back as a queue: its images in order, and what is proposed for them."""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from labelmend.core.dataset import Dataset, Finding, Head, by_image
from labelmend.core.errors import InputError
from labelmend.core.predictions import ImagePrediction
from labelmend.core.results import AuditResult, ImageScore, Mending, NoiseMatrix
from labelmend.core.settings import Settings
from labelmend.core.stored import load_versioned
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.data.containers import open_data
from labelmend.data.formats.source import Source
from labelmend.data.ingest.declared_classes import without_declared_classes
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.labels_only import read_labels_only
from labelmend.data.provenance import ACCEPTED
from labelmend.review.apply import FOUND_FINE
from labelmend.storage.base import Store

FILE = "proposals.json"
WEAK_REASON = "possibly "
"""How the reason for a rank begins if it describes a finding that is probably false."""


class Proposals(BaseModel):
    """The content of `proposals.json`: what a run proposes, in full precision.

    `audit` and `mend` fill the first four fields, and `select` fills the others.
    """

    format_version: int = 1
    findings: list[Finding] = []
    """The suspected errors above the threshold."""
    weak_findings: list[Finding] = []
    """The suspected errors below it."""
    new_labels: list[Finding] = []
    """What `mend` proposes for the images that are unlabelled or only scribbled."""
    reviewed: list[str] = []
    """The images that people had reviewed before the run, whose scores tell what they found."""
    answers: dict[str, ImagePrediction] = {}
    """The predicted boxes or mask of each image."""
    cells: dict[str, dict[str, str]] = {}
    """The predicted class labels, by image and then by column."""
    heads: list[Head] = []
    classes: list[str] = []
    """The heads and classes are stored because `select` may have them from an earlier model."""

    @classmethod
    def of(cls, result: AuditResult, mending: Mending | None) -> Self:
        """Return the proposals of an audit or a mend."""
        findings = (finding for entry in result.ranking for finding in entry.findings)
        changes = [*mending.changes, *mending.for_review] if mending else []
        return cls(
            findings=result.likely_errors(),
            weak_findings=[finding for finding in findings if finding.score <= result.threshold],
            new_labels=[change for change in changes if change.kind in NEW_LABEL_KINDS],
            reviewed=[
                e.image for e in result.ranking if e.reason.startswith((ACCEPTED, FOUND_FINE))
            ],
        )

    def entries(self, ranking: list[RankedImage]) -> list[ImageScore]:
        """Return the ranking with each image's findings, worst first."""
        findings = by_image([*self.findings, *self.weak_findings])
        return [
            ImageScore(
                image=ranked.image,
                score=ranked.score,
                reason=ranked.reason,
                expected_errors=ranked.score,
                findings=findings.get(ranked.image, []),
            )
            for ranked in ranking
        ]


@dataclass(frozen=True)
class RankedImage:
    """A row of `ranking.csv` or `to_label.csv`."""

    rank: int
    image: str
    score: float
    reason: str


class _StoredSummary(BaseModel):
    """The fields of `summary.json` that a review needs."""

    settings: Settings
    dataset_digest: str
    format: str = ""
    noise: list[NoiseMatrix] = []
    patterns: list[str] = []
    too_weak: str = ""


@dataclass(frozen=True)
class Results:
    """The `--out` of an earlier `audit`, `mend` or `select`."""

    store: Store
    summary: _StoredSummary

    @property
    def settings(self) -> Settings:
        return self.summary.settings

    @classmethod
    def open(cls, store: Store) -> Self:
        """Read the run's `summary.json`.

        Raises:
            InputError: The store does not hold the results of one of those verbs.
        """
        message = f"{store.address} holds no results of audit, mend or select"
        try:
            summary = _StoredSummary.model_validate_json(store.read("summary.json"))
        except (FileNotFoundError, ValueError) as error:
            raise InputError(message) from error
        if summary.settings.verb == "check":
            raise InputError(message)
        return cls(store, summary)

    def open_data(self, address: str, endpoint: str) -> Store:
        """Open the run's dataset, at `address` if it has moved."""
        return open_data(address or self.settings.data, endpoint, self.settings.images)

    def ranking(self, top: int = 0) -> list[RankedImage]:
        """Return the first `top` images in the run's order, or all of them if `top` is 0.

        Raises:
            InputError: The table has been damaged.
        """
        name = "to_label.csv" if self.settings.verb == "select" else "ranking.csv"
        try:
            text = self.store.read(name).decode("utf-8-sig")
            ranking = [
                RankedImage(
                    rank=rank,
                    image=row["image"].removeprefix("./"),
                    score=float(row.get("score", 1)),
                    reason=row["reason"],
                )
                for rank, row in enumerate(csv.DictReader(io.StringIO(text, newline="")), 1)
            ]
        except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
            raise InputError(f"{self.store.address}/{name} is not as labelmend wrote it") from error
        return ranking[: top or None]

    def proposals(self) -> Proposals:
        """Return what the run proposes.

        Raises:
            InputError: The file is missing or damaged.
        """
        address = self.store.address
        if not self.store.exists(FILE):
            raise InputError(f"{address} has no {FILE}; run {self.settings.verb} again")
        return load_versioned(Proposals, self.store.read(FILE), f"{address}/{FILE}")


def read_as_the_run_did(
    data: Store, results: Results, proposals: Proposals
) -> tuple[Source, Dataset]:
    """Return the run's dataset, provided that its digest is still the one in the summary.

    Raises:
        InputError: The dataset has changed, or cannot be read.
    """
    summary = results.summary

    def is_unchanged(dataset: Dataset) -> bool:
        # A list of classes may have been added since the run, and release 0.1.0 did not read one.
        # Nor did its digest cover the shapes of objects.
        for reading in dataset, without_declared_classes(dataset):
            reading.adopt_classes(proposals.heads, proposals.classes)
            if summary.dataset_digest in map(reading.digest, (True, False)):
                return True
        return False

    def read(settings: Settings) -> tuple[Source, Dataset]:
        source, dataset = read_labels_only(data, settings)
        # The run has left out any image whose pixels are damaged, which only decoding shows.
        if not (is_unchanged(dataset) or is_unchanged(dataset := read_dataset(data, settings))):
            raise InputError(
                f"{data.address} has changed since these results; run {settings.verb} again"
            )
        return source, dataset

    try:
        return read(summary.settings)
    except InputError:
        # Release 0.1.0 took more of a table's columns for labels. Its results tell which.
        if summary.format == "csv" and not summary.settings.labels:
            columns = [head.column for head in proposals.heads] or map(_column_of, summary.noise)
            with suppress(InputError):
                return read(summary.settings.model_copy(update={"labels": ",".join(columns)}))
        raise


def _column_of(matrix: NoiseMatrix) -> str:
    """Return a head's column. The head of a tag is `COLUMN: TAG`, and the tag is its last class."""
    return matrix.head.removesuffix(f": {matrix.classes[-1]}")
