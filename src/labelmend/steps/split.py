"""`split`: write a copy of a dataset whose splits do not leak."""

import time
from collections import Counter
from functools import partial

from labelmend.core.csv_cells import path_cell, text_cell, to_csv
from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError
from labelmend.data.containers import open_data
from labelmend.data.duplicates import SPLIT_ORDER
from labelmend.data.formats.changes_file import CHANGES, earlier_changes
from labelmend.data.formats.source import Source
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.lint import count_classes
from labelmend.data.splitting.assignment import Assignment, assign_splits
from labelmend.data.splitting.copying import plan_copy
from labelmend.report.split_summary import SPLITS, SplitSettings, SplitSummary
from labelmend.report.tables import changes_csv
from labelmend.review import queue
from labelmend.steps import mirror
from labelmend.storage import output


def split(options: SplitSettings) -> SplitSummary:
    """Write `dataset/`, `splits.csv` and `summary.json`, and return the summary.

    Raises:
        InputError: The dataset, an option or `out` cannot be used.
    """
    started, settings = time.perf_counter(), options.for_reading()
    data = open_data(settings.data, settings.endpoint, settings.images)
    out = output.open_results(data, settings.out, settings.endpoint, [mirror.FOLDER])
    if out.exists(queue.FILE) or out.exists(CHANGES):
        raise InputError(
            f"{out.address} holds the results of another command; choose another --out"
        )
    mirror.require_replaceable(data, settings)
    dataset = read_dataset(data, settings)
    if not any(sample.label_file for sample in dataset.samples):
        raise InputError(f"the images in {data.address} have no labels, so there is none to split")

    source = Source(data, dataset.file_digests)
    assignment = assign_splits(dataset, settings, options.shares)
    planned = plan_copy(source, dataset, assignment, settings)
    moved = planned.changes.moved
    if moved and (rows := earlier_changes(source)):
        planned.changes.files[CHANGES] = changes_csv(dataset, [], rows, moved).encode()
    summary = _summarise(dataset, assignment, options)

    def make_summary() -> bytes:
        summary.seconds = {"split": round(time.perf_counter() - started, 2)}
        return summary.model_dump_json(indent=2).encode()

    write_copy = partial(mirror.write, source, dataset, planned.changes, settings, planned.removed)
    table = _splits_csv(dataset, assignment, moved)
    output.publish(out, {SPLITS: table.encode()}, make_summary, write_copy)
    return summary


def _splits_csv(dataset: Dataset, assignment: Assignment, moved: dict[str, str]) -> str:
    rows = []
    for sample, new, group in zip(
        dataset.samples, assignment.splits, assignment.groups, strict=True
    ):
        image, cause = path_cell(sample.image), assignment.left_out.get(sample.image)
        if cause:
            rows.append((image, "", group, "", text_cell(f"left out: {cause}")))
        else:
            note = f"was in {sample.split}" if assignment.is_repair and new != sample.split else ""
            rows.append((image, new, group, path_cell(moved.get(sample.image, sample.image)), note))
    return to_csv(("image", "split", "group", "path", "note"), rows)


def _summarise(dataset: Dataset, assignment: Assignment, options: SplitSettings) -> SplitSummary:
    pairs = zip(dataset.samples, assignment.splits, strict=True)
    kept = [(sample, new) for sample, new in pairs if sample.image not in assignment.left_out]
    samples = [sample.model_copy(update={"split": new}) for sample, new in kept]
    classes = count_classes(dataset.model_copy(update={"samples": samples}))
    sizes, notes = Counter(sample.split for sample in samples), []
    if assignment.conflicting_copies:
        notes.append(
            f"Copies that are kept because their labels differ: {assignment.conflicting_copies}."
            " labelmend check lists them."
        )
    for name in sizes:
        if absent := sum(bool(counts) and not counts[name] for counts in classes.values()):
            notes.append(f"Classes with no image in {name}: {absent}.")
    return SplitSummary(
        task=dataset.task,
        format=dataset.format,
        images_per_split={name: sizes[name] for name in SPLIT_ORDER if sizes[name]},
        groups=len(set(assignment.groups)),
        repaired=assignment.is_repair,
        moved_images=sum(sample.split != new for sample, new in kept),
        left_out_images=len(assignment.left_out),
        classes={name: dict(counts) for name, counts in classes.items()},
        notes=notes,
        settings=options,
        dataset_digest=dataset.digest(),
    )
