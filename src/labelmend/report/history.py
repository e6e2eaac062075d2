"""Compare a run with the last one on the same dataset address, whose record is in the cache."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from labelmend.core.dataset import Dataset
from labelmend.core.hashing import digest
from labelmend.core.results import AuditResult
from labelmend.core.settings import InputOutput, Settings
from labelmend.storage.base import Store

IGNORED_OPTIONS = {*InputOutput.model_fields, "verb", "cache", "fail_above"}
"""The settings that are no options, and the options that cannot change what is flagged."""
DIGEST_LENGTH = 16


class RunDifference(BaseModel):
    """How a run differs from the one before it.

    The first three fields describe the earlier run. The six counts after them are of images.
    """

    finished: datetime
    results: str
    estimated_errors: float
    added: int
    removed: int
    replaced: int
    relabelled: int
    newly_flagged: int
    no_longer_flagged: int
    changed_options: list[str]

    def describe(self, estimated_errors_now: float) -> str:
        """Return the difference in two or three sentences."""
        counts = {
            "added": self.added,
            "removed": self.removed,
            "replaced": self.replaced,
            "relabelled": self.relabelled,
            "newly flagged": self.newly_flagged,
            "no longer flagged": self.no_longer_flagged,
        }
        changes = ", ".join(f"{count} {change}" for change, count in counts.items() if count)
        text = f"Since the run of {self.finished:%Y-%m-%d %H:%M} UTC, "
        unchanged = "no image, label or flag has changed in the input."
        text += f"images: {changes}." if changes else unchanged
        text += f" Errors expected: {self.estimated_errors} then, {estimated_errors_now} now."
        if self.changed_options:
            text += f" Options that differ: {', '.join(self.changed_options)}."
        return text


class _ImageState(NamedTuple):
    pixels_digest: str
    labels_digest: str
    flagged: bool


class RunRecord(BaseModel):
    """What the next run on a dataset needs to know of this one."""

    run: str
    """A name that is unique to the run, and stays the same when one of its steps is retried."""
    finished: datetime
    results: str
    estimated_errors: float
    options: dict[str, object]
    images: dict[str, _ImageState]
    since: RunDifference | None = None
    """The difference from the run before. It is None for the first run."""

    def flagged_images(self) -> set[str]:
        return {image for image, state in self.images.items() if state.flagged}


def build_record(
    cache: Store, address: str, run: str, settings: Settings, dataset: Dataset, result: AuditResult
) -> RunRecord:
    """Return the record of a run, with its difference from the last record in the cache.

    Args:
        cache: Where earlier records are kept. Nothing is written to it.
        address: The address of the dataset.
        run: The unique name of the run.
        settings: The run's options.
        dataset: The dataset as the run read it.
        result: The run's ranking.
    """
    flagged = {finding.image for finding in result.likely_errors()}
    current = RunRecord(
        run=run,
        finished=datetime.now(UTC).replace(microsecond=0),
        results=settings.out,
        estimated_errors=round(result.errors_below()[0], 1),
        options=settings.model_dump(mode="json", exclude=IGNORED_OPTIONS),
        images={
            sample.image: _ImageState(
                pixels_digest=sample.digest[:DIGEST_LENGTH],
                labels_digest=digest(repr(dataset.labels_of(sample)).encode())[:DIGEST_LENGTH],
                flagged=sample.image in flagged,
            )
            for sample in dataset.samples
        },
    )
    try:
        previous = RunRecord.model_validate_json(cache.read(_record_name(address)))
    except FileNotFoundError, ValidationError:
        return current
    # A step that is retried finds this run's own record, and must not compare the run with itself.
    current.since = previous.since if previous.run == run else _compare(previous, current)
    return current


def save_record(cache: Store, address: str, record: RunRecord) -> None:
    """Store the record with which the next run on the dataset at `address` is compared."""
    cache.write(_record_name(address), record.model_dump_json().encode())


def _record_name(address: str) -> str:
    return f"history/{digest(address.encode(errors='replace'))}.json"


def _compare(previous: RunRecord, current: RunRecord) -> RunDifference:
    in_both = [
        (previous.images[image], state)
        for image, state in current.images.items()
        if image in previous.images
    ]
    flagged_before, flagged_now = previous.flagged_images(), current.flagged_images()
    return RunDifference(
        finished=previous.finished,
        results=previous.results,
        estimated_errors=previous.estimated_errors,
        added=len(current.images) - len(in_both),
        removed=len(previous.images) - len(in_both),
        replaced=sum(old.pixels_digest != new.pixels_digest for old, new in in_both),
        relabelled=sum(old.labels_digest != new.labels_digest for old, new in in_both),
        newly_flagged=len(flagged_now - flagged_before),
        no_longer_flagged=len(flagged_before - flagged_now),
        changed_options=[
            name
            for name, value in current.options.items()
            if previous.options.get(name, value) != value
        ],
    )
