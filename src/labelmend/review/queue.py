"""A run's results as a queue for reviewers: its images in order, with what is proposed for each."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from labelmend.core.dataset import Answer, Dataset, Finding, Head, Sample, by_image
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.core.stored import load_versioned
from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.config import read_configs
from labelmend.data.ingest.reading import read_dataset
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, Proposal, labels_for

FILE = "proposals.json"


class Proposals(BaseModel):
    """What the tables say, in full precision and with what does not fit a table."""

    format_version: int = 1
    findings: list[Finding] = []
    answers: dict[str, Answer] = {}
    cells: dict[str, dict[str, str]] = {}
    heads: list[Head] = []
    classes: list[str] = []
    """These two are select's, which may have them from an earlier model."""


@dataclass(frozen=True)
class Place:
    rank: int
    image: str
    score: float
    reason: str


@dataclass(frozen=True)
class Results:
    store: Store
    settings: Settings
    dataset_digest: str

    @classmethod
    def at(cls, store: Store) -> Self:
        try:
            summary = json.loads(store.read("summary.json"))
            settings = Settings.model_validate(summary["settings"])
            if settings.verb == "check":
                raise ValueError("check ranks nothing")
            return cls(store, settings, summary["dataset_digest"])
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{store.address} holds no results of audit, mend or select"
            ) from error

    def places(self, top: int) -> list[Place]:
        """Worst first. With a `top` of 0, all."""
        name = "to_label.csv" if self.settings.verb == "select" else "ranking.csv"
        try:
            rows = csv.DictReader(
                io.StringIO(self.store.read(name).decode("utf-8-sig"), newline="")
            )
            return [
                Place(
                    rank, row["image"].removeprefix("./"), float(row.get("score", 1)), row["reason"]
                )
                for rank, row in enumerate(rows, 1)
            ][: top or None]
        except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
            raise InputError(f"{self.store.address}/{name} is not as labelmend wrote it") from error


@dataclass
class Item:
    """An image in the queue, with its labels as they would be with the likely fixes made."""

    place: Place
    sample: Sample
    labels: ImageLabels


def queued(results: Results, store: Store, top: int) -> tuple[Dataset, Iterator[Item]]:
    """Read the dataset again, and return it with its first `top` images in the run's order.

    Raises:
        InputError: The results are incomplete, the dataset has changed, or it has no classes.
    """
    settings = results.settings
    dataset = read_dataset(store, settings)
    if not results.store.exists(FILE):
        raise InputError(f"{results.store.address} has no {FILE}; run {settings.verb} again")
    address = f"{results.store.address}/{FILE}"
    proposals = load_versioned(Proposals, results.store.read(FILE), address)
    dataset.borrow(proposals.heads, proposals.classes)
    if dataset.digest() != results.dataset_digest:
        raise InputError(
            f"{store.address} has changed since these results; run {settings.verb} again"
        )
    if not dataset.classes:
        _adopt_listed_classes(dataset, store)
    samples, fixes = {s.image: s for s in dataset.samples}, by_image(proposals.findings)
    labels = labels_for(dataset)

    def item(place: Place) -> Item:
        sample = samples[place.image]
        proposal = Proposal(
            fixes[place.image],
            proposals.answers.get(place.image, Answer(found=[])),
            proposals.cells.get(place.image, {}),
        )
        return Item(place, sample, labels.with_proposal(sample, proposal, store))

    return dataset, (item(place) for place in results.places(top) if place.image in samples)


def _adopt_listed_classes(dataset: Dataset, store: Store) -> None:
    """Give a dataset that has no labels yet the classes of its `classes.txt` or `data.yaml`."""
    configs = read_configs(Source(store)).values()
    names = list(dict.fromkeys(name for config in configs for _, name in config.names if name))
    if not names or len(dataset.columns) > 1:
        raise InputError(
            f"{store.address} has too few labels to tell its classes, and a labelling tool needs"
            " them; list them in a classes.txt there, one on each line, or for several label"
            " columns label an image of each class"
        )
    dataset.classes = names
    dataset.heads = [Head(name=name, column=name, classes=names) for name in dataset.columns]
