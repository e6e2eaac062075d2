"""The images that `export` sends to a labelling tool, with the proposed fixes already made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from labelmend.core.dataset import Dataset, Finding, Head, Sample, by_image
from labelmend.core.errors import InputError
from labelmend.core.polygons import Rings, unpack
from labelmend.core.predictions import ImagePrediction
from labelmend.core.results import MIN_REVIEW_PROBABILITY
from labelmend.data.formats.first_labels import listed_classes
from labelmend.data.formats.parsing import parse_json
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools.base import Record
from labelmend.data.formats.writer import position_in
from labelmend.review.queue import WEAK_REASON, RankedImage, Results, read_as_the_run_did
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, NamedBox, Proposal, labels_for

NOTHING_LIKELY = "no error is likely"
COCO_SHAPE_FIELDS = ("segmentation", "area", "keypoints", "num_keypoints", "attributes")


@dataclass
class QueueItem:
    """An image in the queue, with its labels as they would be if the proposals were accepted."""

    ranked: RankedImage
    sample: Sample
    labels: ImageLabels
    coco_records: list[Record]
    """The annotations of its label file, if that is a COCO file."""

    def outline_of(self, box: NamedBox) -> Rings:
        """Return the polygons of a box. They stay as they are if a fix moves only the box."""
        given = (one.outline for one in self.sample.boxes if one.where == box.where)
        return box.new_outline or unpack(next(given, ""))

    def coco_fields_of(self, box: NamedBox) -> Record:
        """Return a box's shape as its COCO file states it, with any mask or keypoints."""
        if box.new_outline or not (box.where and self.coco_records):
            return {}
        record = self.coco_records[position_in(box.where)]
        fields = {name: record[name] for name in COCO_SHAPE_FIELDS if record.get(name)}
        return fields if fields.keys() - {"area"} else {}


def load_queue(results: Results, data: Store, top: int) -> tuple[Dataset, Iterator[QueueItem]]:
    """Read the dataset again, and return it with its first `top` images in the run's order.

    Raises:
        InputError: The results are incomplete, the dataset has changed, or it has no classes.
    """
    proposals = results.proposals()
    source, dataset = read_as_the_run_did(data, results, proposals)
    if not dataset.classes:
        _adopt_listed_classes(dataset, source)
    samples = {sample.image: sample for sample in dataset.samples}
    likely, weak = by_image(proposals.findings), by_image(proposals.weak_findings)
    labels = labels_for(dataset)

    @cache
    def coco_records(file: str) -> list[Record]:
        is_coco = file and dataset.format == "coco"
        return list(parse_json(source.read(file))["annotations"] or ()) if is_coco else []

    def make_item(ranked: RankedImage) -> QueueItem:
        sample = samples[ranked.image]
        # A fix that is made in advance is easily overlooked, so a very weak one is left out.
        described = [f for f in weak[ranked.image][:1] if f.score >= MIN_REVIEW_PROBABILITY]
        fixes = _one_for_each_label(likely[ranked.image] or described)
        if not fixes and (weak[ranked.image] or WEAK_REASON in ranked.reason):
            ranked = replace(ranked, reason=NOTHING_LIKELY)
        proposal = Proposal(
            fixes,
            proposals.answers.get(ranked.image, ImagePrediction(labels=[])),
            proposals.cells.get(ranked.image, {}),
        )
        fixed = labels.with_proposal(sample, proposal, data)
        return QueueItem(ranked, sample, fixed, coco_records(sample.label_file))

    items = (make_item(ranked) for ranked in results.ranking(top) if ranked.image in samples)
    return dataset, items


def _one_for_each_label(findings: list[Finding]) -> list[Finding]:
    """Keep the first finding about each given box, since two fixes would make two boxes of it."""
    first: dict[object, Finding] = {}
    for index, finding in enumerate(findings):
        is_about_box = finding.given_xyxy and not finding.region
        first.setdefault(finding.where if is_about_box else index, finding)
    return list(first.values())


def _adopt_listed_classes(dataset: Dataset, source: Source) -> None:
    """Give a dataset that has no labels yet the classes of its `classes.txt` or `data.yaml`."""
    names = listed_classes(source)
    if not names or len(dataset.columns) > 1:
        raise InputError(
            f"{source.store.address} has too few labels to tell its classes, and a labelling tool"
            " needs them; list them in a classes.txt there, one on each line, or for several label"
            " columns label an image of each class"
        )
    dataset.classes = names
    dataset.heads = [Head(name=name, column=name, classes=names) for name in dataset.columns]
