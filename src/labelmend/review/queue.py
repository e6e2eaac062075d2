"""A run's results as a queue for reviewers: its images in order, with what is proposed for each."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from pydantic import BaseModel

from labelmend.core.dataset import Answer, Dataset, Finding, Head, Sample, Xyxy, by_image
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.mask_edits import edited
from labelmend.storage.base import Store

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
    """An image's labels as they would be with the likely fixes made."""

    place: Place
    sample: Sample
    boxes: list[tuple[str, Xyxy, float]] = field(default_factory=list)
    """Each with its class, and the probability of the error that it fixes; 0 if it is as given."""
    cells: dict[str, list[str]] = field(default_factory=dict)
    mask: mask_files.Indices | None = None


def queued(results: Results, store: Store, top: int) -> tuple[Dataset, Iterator[Item]]:
    settings = results.settings
    dataset = read_dataset(store, settings)
    if not results.store.exists(FILE):
        raise InputError(f"{results.store.address} has no {FILE}; run {settings.verb} again")
    proposals = Proposals.model_validate_json(results.store.read(FILE))
    dataset.borrow(proposals.heads, proposals.classes)
    if dataset.digest() != results.dataset_digest:
        raise InputError(
            f"{store.address} has changed since these results; run {settings.verb} again"
        )
    samples, fixes = {s.image: s for s in dataset.samples}, by_image(proposals.findings)

    def item(place: Place) -> Item:
        sample, own = samples[place.image], fixes[place.image]
        made, answer = Item(place, sample), proposals.answers.get(place.image, Answer(found=[]))
        if dataset.coding:
            made.mask = mask_files.load(
                store, dataset.coding, edited(sample, dataset.classes, own, [])
            )
            made.mask = (
                mask_files.pixels_of(mask_files.unpacked(answer.mask)) if answer.mask else made.mask
            )
        elif dataset.columns:
            made.cells = _cells(dataset, sample, own, proposals.cells.get(place.image, {}))
        else:
            kept = (box for box in sample.boxes if box.where not in {fix.where for fix in own})
            made.boxes = [(dataset.classes[box.label], box.xyxy, 0) for box in kept]
            made.boxes += [
                (f.proposed_label, f.proposed_xyxy, f.score) for f in own if f.proposed_xyxy
            ]
            made.boxes += [
                (one.label, one.xyxy, one.confidence) for one in answer.found if one.xyxy
            ]
        return made

    return dataset, (item(place) for place in results.places(top) if place.image in samples)


def _cells(
    dataset: Dataset, sample: Sample, fixes: list[Finding], guessed: dict[str, str]
) -> dict[str, list[str]]:
    cells, proposed = defaultdict[str, list[str]](list), {f.head: f.proposed_label for f in fixes}
    for head in dataset.heads:
        if head.given(sample) >= 0:
            label = proposed.get(head.name, head.classes[head.given(sample)])
            cells[head.column] += [label] * (head.tag in ("", label))
        elif cell := guessed.get(head.column):
            cells[head.column] = cell.split(head.separator) if head.separator else [cell]
    nothing = {head.column: [head.nothing] for head in dataset.heads if head.nothing}
    return {c: said for c, labels in cells.items() if (said := labels or nothing.get(c))}
