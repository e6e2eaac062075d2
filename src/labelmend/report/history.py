"""What changed since a dataset's last run. The cache holds one record for each address."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from labelmend.core.dataset import Dataset
from labelmend.core.hashing import digest
from labelmend.core.results import Verdict
from labelmend.core.settings import Places, Settings
from labelmend.storage.base import Store

NO_BEARING = {*Places.model_fields, "cache", "fail_above"}


class Since(BaseModel):
    finished: datetime
    results: str
    estimated_errors: float
    """These three are of that run. The counts below are of images."""
    added: int
    removed: int
    replaced: int
    relabelled: int
    newly_flagged: int
    no_longer_flagged: int
    changed_options: list[str]


class _Image(NamedTuple):
    pixels: str
    labels: str
    flagged: bool


class Record(BaseModel):
    run: str
    finished: datetime
    results: str
    estimated_errors: float
    options: dict[str, object]
    images: dict[str, _Image]
    since: Since | None = None


def compared(
    cache: Store, address: str, run: str, settings: Settings, dataset: Dataset, verdict: Verdict
) -> Record:
    flagged = {finding.image for finding in verdict.likely_errors()}
    now = Record(
        run=run,
        finished=datetime.now(UTC).replace(microsecond=0),
        results=settings.out,
        estimated_errors=round(verdict.errors_below()[0], 1),
        options=settings.model_dump(mode="json", exclude=NO_BEARING),
        images={
            s.image: _Image(
                s.digest[:16], digest(repr(dataset.labels_of(s)).encode())[:16], s.image in flagged
            )
            for s in dataset.samples
        },
    )
    try:
        last = Record.model_validate_json(cache.read(_name(address)))
    except (FileNotFoundError, ValidationError):
        return now
    now.since = last.since if last.run == run else _difference(last, now)  # equal on a retry
    return now


def keep(cache: Store, address: str, record: Record) -> None:
    cache.write(_name(address), record.model_dump_json().encode())


def _name(address: str) -> str:
    return f"history/{digest(address.encode(errors='replace'))}.json"


def _difference(last: Record, now: Record) -> Since:
    kept = [(last.images[name], own) for name, own in now.images.items() if name in last.images]
    before, after = ({n for n, own in r.images.items() if own.flagged} for r in (last, now))
    return Since(
        finished=last.finished,
        results=last.results,
        estimated_errors=last.estimated_errors,
        added=len(now.images) - len(kept),
        removed=len(last.images) - len(kept),
        replaced=sum(old.pixels != new.pixels for old, new in kept),
        relabelled=sum(old.labels != new.labels for old, new in kept),
        newly_flagged=len(after - before),
        no_longer_flagged=len(before - after),
        changed_options=[k for k, v in now.options.items() if last.options.get(k, v) != v],
    )
