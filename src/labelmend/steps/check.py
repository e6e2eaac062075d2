"""`check`: find everything that needs no model."""

import time
from collections import Counter
from collections.abc import Iterator

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.core.settings import Settings
from labelmend.data.containers import open_data
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.lint import count_classes, image_lint, rare_classes
from labelmend.report.check_summary import CheckSummary
from labelmend.report.duplicate_groups import DUPLICATES, duplicate_groups, duplicates_csv
from labelmend.report.tables import findings_csv
from labelmend.storage import output
from labelmend.storage.stores import open_outside

MAX_COMPARED_BOXES = 2000
"""An image with more boxes is not searched for duplicates, which takes quadratic memory."""


def check(settings: Settings) -> CheckSummary:
    """Lint the dataset, write the tables and `summary.json`, and return the summary.

    Raises:
        InputError: The dataset or `out` cannot be used.
    """
    started = time.perf_counter()
    data = open_data(settings.data, settings.endpoint, settings.images)
    out = open_outside(data, "--out", settings.out, settings.endpoint)
    dataset = read_dataset(data, settings)
    duplicates = duplicate_groups(dataset)
    findings = [
        *dataset.lint,
        *image_lint(dataset),
        *_duplicate_boxes(dataset),
        *rare_classes(dataset),
    ]
    summary = CheckSummary(
        task=dataset.task,
        format=dataset.format,
        images=len(dataset.samples),
        unlabelled_images=sum(not sample.label_file for sample in dataset.samples),
        findings=Counter(finding.kind for finding in findings),
        classes={name: dict(by_split) for name, by_split in count_classes(dataset).items()},
        duplicate_images=sum(map(len, duplicates)),
        duplicate_groups=len(duplicates),
        notes=dataset.notes,
        settings=settings,
        dataset_digest=dataset.digest(),
        seconds={"check": round(time.perf_counter() - started, 2)},
    )
    files = {
        "findings.csv": findings_csv(dataset, findings).encode(),
        DUPLICATES: duplicates_csv(duplicates).encode(),
    }
    output.publish(out, files, summary.model_dump_json(indent=2).encode)
    return summary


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
