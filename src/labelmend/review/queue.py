"""Read a run's results back as a queue: its images in order, with what is proposed for each."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from labelmend.core.dataset import Dataset, Finding, Head, Sample, by_image
from labelmend.core.errors import InputError
from labelmend.core.predictions import ImagePrediction
from labelmend.core.results import NoiseMatrix
from labelmend.core.settings import Settings
from labelmend.core.stored import load_versioned
from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.config import read_configs
from labelmend.data.ingest.reading import read_dataset
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, Proposal, labels_for

FILE = "proposals.json"


class Proposals(BaseModel):
    """The content of `proposals.json`: what a run proposes, in full precision.

    `audit` and `mend` fill `findings`, and `select` fills the other fields.
    """

    format_version: int = 1
    findings: list[Finding] = []
    answers: dict[str, ImagePrediction] = {}
    """The predicted boxes or mask of each image."""
    cells: dict[str, dict[str, str]] = {}
    """The predicted class labels, by image and then by column."""
    heads: list[Head] = []
    classes: list[str] = []
    """The heads and classes are stored because `select` may have them from an earlier model."""


@dataclass(frozen=True)
class RankedImage:
    """A row of `ranking.csv` or `to_label.csv`."""

    rank: int
    image: str
    score: float
    reason: str


class _StoredSummary(BaseModel):
    """The fields of `summary.json` that tell how to read the run's dataset again."""

    settings: Settings
    dataset_digest: str
    format: str = ""
    noise: list[NoiseMatrix] = []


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


@dataclass
class QueueItem:
    """An image in the queue, with its labels as they would be if the proposals were accepted."""

    ranked: RankedImage
    sample: Sample
    labels: ImageLabels


def load_queue(results: Results, data: Store, top: int) -> tuple[Dataset, Iterator[QueueItem]]:
    """Read the dataset again, and return it with its first `top` images in the run's order.

    Raises:
        InputError: The results are incomplete, the dataset has changed, or it has no classes.
    """
    proposals = results.proposals()
    dataset = _read_as_the_run_did(data, results.summary, proposals)
    if not dataset.classes:
        _adopt_listed_classes(dataset, data)
    samples = {sample.image: sample for sample in dataset.samples}
    fixes, labels = by_image(proposals.findings), labels_for(dataset)

    def make_item(ranked: RankedImage) -> QueueItem:
        sample = samples[ranked.image]
        proposal = Proposal(
            fixes[ranked.image],
            proposals.answers.get(ranked.image, ImagePrediction(labels=[])),
            proposals.cells.get(ranked.image, {}),
        )
        return QueueItem(ranked, sample, labels.with_proposal(sample, proposal, data))

    items = (make_item(ranked) for ranked in results.ranking(top) if ranked.image in samples)
    return dataset, items


def _read_as_the_run_did(data: Store, summary: _StoredSummary, proposals: Proposals) -> Dataset:
    """Return the dataset, provided that its digest is still the one in the summary."""

    def read(settings: Settings) -> Dataset:
        dataset = read_dataset(data, settings)
        dataset.adopt_classes(proposals.heads, proposals.classes)
        if dataset.digest() != summary.dataset_digest:
            raise InputError(
                f"{data.address} has changed since these results; run {settings.verb} again"
            )
        return dataset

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


def _adopt_listed_classes(dataset: Dataset, data: Store) -> None:
    """Give a dataset that has no labels yet the classes of its `classes.txt` or `data.yaml`."""
    configs = read_configs(Source(data)).values()
    names = list(dict.fromkeys(name for config in configs for _, name in config.names if name))
    if not names or len(dataset.columns) > 1:
        raise InputError(
            f"{data.address} has too few labels to tell its classes, and a labelling tool needs"
            " them; list them in a classes.txt there, one on each line, or for several label"
            " columns label an image of each class"
        )
    dataset.classes = names
    dataset.heads = [Head(name=name, column=name, classes=names) for name in dataset.columns]
