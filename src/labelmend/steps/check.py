"""`check`: all that can be found without a model."""

import time
from collections import Counter
from collections.abc import Iterator

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.results import LIKELY
from labelmend.core.settings import Settings
from labelmend.data.containers import open_data
from labelmend.data.duplicates import leaks
from labelmend.data.groups import near_duplicates
from labelmend.data.ingest.reading import read_dataset
from labelmend.report.check_summary import CheckSummary
from labelmend.report.tables import findings_csv
from labelmend.storage import output
from labelmend.storage.stores import open_outside

MAX_BOXES = 2000
FEWEST_IMAGES = 5


def check(settings: Settings) -> CheckSummary:
    started, data = (
        time.perf_counter(),
        open_data(settings.data, settings.endpoint, settings.images),
    )
    out = open_outside(data, "--out", settings.out, settings.endpoint)
    dataset = read_dataset(data, settings)
    balance = {name: Counter[str]() for name in dataset.classes}
    for sample in dataset.samples:
        for label in sample.taught:
            balance[dataset.classes[label]][sample.split] += 1
    findings = [*dataset.lint, *_repeats(dataset), *_double_boxes(dataset), *_scarce(balance)]
    summary = CheckSummary(
        task=dataset.task,
        format=dataset.format,
        images=len(dataset.samples),
        unlabelled_images=sum(not sample.label_file for sample in dataset.samples),
        findings=Counter(finding.kind for finding in findings),
        classes={name: dict(own) for name, own in balance.items()},
        notes=dataset.notes,
        settings=settings,
        dataset_digest=dataset.digest(),
        seconds={"check": round(time.perf_counter() - started, 2)},
    )
    files = {"findings.csv": findings_csv(dataset, findings).encode()}
    output.publish(out, files, summary.model_dump_json(indent=2).encode)
    return summary


def _repeats(dataset: Dataset) -> Iterator[Finding]:
    samples, named = dataset.samples, {f.image for f in dataset.lint if f.kind == "split_leak"}
    for first, *rest in dataset.copies:
        for image in (samples[row].image for row in rest):
            detail = f"the same picture as {samples[first].image}"
            yield Finding(image=image, kind="duplicate_image", file=image, detail=detail)
    if len({sample.split for sample in samples}) > 1:
        alike = leaks(samples, near_duplicates(samples), "very like")
        yield from (leak for leak in alike if leak.image not in named)


def _double_boxes(dataset: Dataset) -> Iterator[Finding]:
    for sample in (sample for sample in dataset.samples if 1 < len(sample.objects) <= MAX_BOXES):
        for repeat in find_repeats(sample.objects):
            if repeat.certainty > LIKELY:
                yield Finding(
                    image=sample.image,
                    kind="duplicate",
                    file=sample.label_file,
                    where=repeat.box.where,
                    given_label=dataset.classes[repeat.box.label],
                    given_xyxy=repeat.box.xyxy,
                    detail=f"the same box as {repeat.earlier.where}",
                )


def _scarce(balance: dict[str, Counter[str]]) -> Iterator[Finding]:
    for name, images in balance.items():
        if images["train"] < FEWEST_IMAGES:
            detail = f"{name} is in {images['train']} training images, of {images.total()} in all"
            yield Finding(image="", kind="rare_class", given_label=name, detail=detail)
