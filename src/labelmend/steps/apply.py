"""`apply`: write the reviewed copy of a dataset from people's decisions alone."""

import time
from collections import Counter
from contextlib import suppress
from functools import partial

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.errors import InputError
from labelmend.core.results import Mending
from labelmend.core.settings import Settings
from labelmend.data.containers import open_data
from labelmend.data.formats.changes_file import CHANGES, earlier_changes
from labelmend.data.formats.first_labels import listed_classes
from labelmend.data.held_out import LEAKS_EVAL_SPLIT
from labelmend.data.ingest.reading import read_dataset
from labelmend.data.labels_only import read_labels_only
from labelmend.data.rewrite import rewrite
from labelmend.report.apply_summary import ApplySummary
from labelmend.report.tables import changes_csv, findings_csv
from labelmend.review import decisions, queue
from labelmend.review.apply import Review
from labelmend.review.imported import import_changes
from labelmend.review.journal import read_decisions
from labelmend.review.label_state import add_heads_for
from labelmend.review.settings import ApplySettings
from labelmend.steps import mirror
from labelmend.storage import output
from labelmend.storage.base import Store
from labelmend.storage.stores import open_store


def apply(options: ApplySettings) -> ApplySummary:
    """Write `dataset/`, `changes.csv`, `review.csv` and `summary.json`, and return the summary.

    Raises:
        InputError: The dataset, the decisions, the export or `out` cannot be used.
    """
    started, settings = time.perf_counter(), options.for_reading()
    data = open_data(settings.data, settings.endpoint, settings.images)
    out = output.open_results(data, settings.out, settings.endpoint, [mirror.FOLDER])
    if out.exists(queue.FILE):
        raise InputError(
            f"{out.address} holds the results of another command; choose another --out"
        )
    mirror.require_replaceable(data, settings)
    decided = read_decisions(data, options.decisions, settings.endpoint)
    tasks = {one.task for one in decided if one.source and isinstance(one, decisions.ImageDecision)}
    if settings.task == "auto" and len(tasks) == 1:
        settings.task = tasks.pop()
    source, dataset = read_labels_only(data, settings)
    dataset_digest = dataset.digest()
    dataset.classes = dataset.classes or listed_classes(source)

    review = Review(decided, dataset)
    conflicts = list(review.conflicts())
    if options.from_:
        imported = import_changes(options.from_, source, dataset, settings)
        mending, reviewed_images, notes = imported.mending, imported.images, []
        if unmatched := sum(not finding.image for finding in mending.for_review):
            notes.append(f"Entries of the export that match no image or are damaged: {unmatched}.")
    else:
        mending = review.without_model(open_store(settings.cache, settings.endpoint))
        reviewed_images, notes = _count_reviewed(review, options), review.notes()
    _withhold_leaks(mending, data, dataset, settings)
    add_heads_for(mending.changes, dataset)
    rewritten = rewrite(source, dataset, settings, mending.changes)
    change_log = changes_csv(dataset, rewritten.made, earlier_changes(source), rewritten.moved)
    rewritten.files[CHANGES] = change_log.encode()
    if kept := review.file_for_copy(rewritten.made):
        rewritten.files[decisions.FILE] = kept

    left: list[Finding] = [*conflicts, *mending.for_review, *rewritten.refused]
    summary = ApplySummary(
        task=dataset.task,
        format=dataset.format,
        images=len(dataset.samples),
        reviewed_images=reviewed_images,
        changed_images=len({change.image for change in rewritten.made}),
        changes=Counter(change.kind for change in rewritten.made),
        conflicts=len(conflicts),
        images_to_review=len({finding.image for finding in left} - {""}),
        notes=notes,
        settings=options,
        dataset_digest=dataset_digest,
    )

    def make_summary() -> bytes:
        summary.seconds = {"apply": round(time.perf_counter() - started, 2)}
        return summary.model_dump_json(indent=2).encode()

    files = {
        CHANGES: changes_csv(dataset, rewritten.made, earlier_rows=[]).encode(),
        "review.csv": findings_csv(dataset, left).encode(),
    }
    write_copy = partial(mirror.write, source, dataset, rewritten, settings)
    output.publish(out, files, make_summary, write_copy)
    return summary


def _count_reviewed(review: Review, options: ApplySettings) -> int:
    """Return the number of images that the given decisions are about.

    Raises:
        InputError: They are all about images that the dataset does not have.
    """
    if not review.given_images and any(decision.source for decision in review.without_image):
        raise InputError(
            f"no decision in {', '.join(options.decisions)} is about an image of {options.data}"
        )
    return len(review.given_images)


def _withhold_leaks(mending: Mending, data: Store, dataset: Dataset, settings: Settings) -> None:
    """Leave for review the first label of an image that would leak a held-out one into training.

    Only this needs the images' pixels, so they are decoded only if it can happen.
    """
    unlabelled = {s.image for s in dataset.samples if not s.label_file and s.split == "train"}
    new = unlabelled.intersection(change.image for change in mending.changes)
    if not new or all(sample.split == "train" for sample in dataset.samples):
        return
    with suppress(InputError):  # With hardly an image left to train on, nothing can be kept apart.
        leaks = new & {s.image for s in read_dataset(data, settings).samples if s.held_out}
        withheld = [change for change in mending.changes if change.image in leaks]
        mending.for_review += [change.with_cause(LEAKS_EVAL_SPLIT) for change in withheld]
        mending.changes = [change for change in mending.changes if change.image not in leaks]
