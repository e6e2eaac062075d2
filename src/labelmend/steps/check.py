"""`check`: find everything that needs no model."""

import time
from collections import Counter
from collections.abc import Iterator

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.core.settings import Settings
from labelmend.data.containers import open_data
from labelmend.data.duplicates import split_leaks
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.thumbnails import near_duplicates
from labelmend.report.check_summary import CheckSummary
from labelmend.report.tables import findings_csv
from labelmend.storage import output
from labelmend.storage.stores import open_outside

MAX_COMPARED_BOXES = 2000
"""An image with more boxes is not searched for duplicates, which takes quadratic memory."""
MIN_TRAINING_IMAGES = 5
"""A class in fewer training images is reported as rare."""

ClassCounts = dict[str, Counter[str]]
"""For each class, the number of images in each split that have it."""


def check(settings: Settings) -> CheckSummary:
    """Lint the dataset, write `findings.csv` and `summary.json`, and return the summary.

    Raises:
        InputError: The dataset or `out` cannot be used.
    """
    started = time.perf_counter()
    data = open_data(settings.data, settings.endpoint, settings.images)
    out = open_outside(data, "--out", settings.out, settings.endpoint)
    dataset = read_dataset(data, settings)
    class_counts = _count_classes(dataset)
    findings = [
        *dataset.lint,
        *_duplicate_images(dataset),
        *_near_duplicate_leaks(dataset),
        *_duplicate_boxes(dataset),
        *_rare_classes(class_counts),
    ]
    summary = CheckSummary(
        task=dataset.task,
        format=dataset.format,
        images=len(dataset.samples),
        unlabelled_images=sum(not sample.label_file for sample in dataset.samples),
        findings=Counter(finding.kind for finding in findings),
        classes={name: dict(by_split) for name, by_split in class_counts.items()},
        notes=dataset.notes,
        settings=settings,
        dataset_digest=dataset.digest(),
        seconds={"check": round(time.perf_counter() - started, 2)},
    )
    files = {"findings.csv": findings_csv(dataset, findings).encode()}
    output.publish(out, files, summary.model_dump_json(indent=2).encode)
    return summary


def _count_classes(dataset: Dataset) -> ClassCounts:
    counts = {name: Counter[str]() for name in dataset.classes}
    for sample in dataset.samples:
        for label in sample.class_ids:
            counts[dataset.classes[label]][sample.split] += 1
    return counts


def _duplicate_images(dataset: Dataset) -> Iterator[Finding]:
    """Yield a finding for each copy of a picture after the first."""
    for indices in dataset.copies:
        first, *copies = (dataset.samples[index].image for index in indices)
        for image in copies:
            detail = f"the same picture as {first}"
            yield Finding(image=image, kind="duplicate_image", file=image, detail=detail)


def _near_duplicate_leaks(dataset: Dataset) -> Iterator[Finding]:
    """Yield the leaks between splits that reading, which compares only copies, has not found."""
    samples = dataset.samples
    if len({sample.split for sample in samples}) < 2:
        return
    reported = {finding.image for finding in dataset.lint if finding.kind == "split_leak"}
    for leak in split_leaks(samples, near_duplicates(samples), "very like"):
        if leak.image not in reported:
            yield leak


def _duplicate_boxes(dataset: Dataset) -> Iterator[Finding]:
    for sample in dataset.samples:
        if not 1 < len(sample.objects) <= MAX_COMPARED_BOXES:
            continue
        for repeat in find_repeats(sample.objects):
            if repeat.certainty > DEFAULT_THRESHOLD:
                yield Finding(
                    image=sample.image,
                    kind="duplicate",
                    file=sample.label_file,
                    where=repeat.box.where,
                    given_label=dataset.classes[repeat.box.label],
                    given_xyxy=repeat.box.xyxy,
                    detail=f"the same box as {repeat.earlier.where}",
                )


def _rare_classes(class_counts: ClassCounts) -> Iterator[Finding]:
    for name, images in class_counts.items():
        if images["train"] < MIN_TRAINING_IMAGES:
            detail = f"{name} is in {images['train']} training images, of {images.total()} in all"
            yield Finding(image="", kind="rare_class", given_label=name, detail=detail)
