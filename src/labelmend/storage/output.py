"""Write results into `--out` without losing anything that is there.

A hidden record holds the digests of the files that labelmend wrote. A file that it never wrote is
not replaced, and one that a person has edited since is kept under another name.
"""

import json
import posixpath
import random
import uuid
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from itertools import count
from time import monotonic, sleep

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.base import Store
from labelmend.storage.stores import lies_within, open_outside
from labelmend.storage.transfer import file_digest, file_digests, verified_chunks

RECORD = ".labelmend-results.json"
WRITER = ".labelmend-writer"
"""The file in which the run that began to write last has left its token."""
SUMMARY = "summary.json"
COMMON_RESULTS = (
    SUMMARY,
    "report.html",
    "findings.csv",
    "ranking.csv",
    "predictions.csv",
    "duplicates.csv",
)
PROPOSED = "proposed/"
"""Select removes its earlier files from this folder, or they would pass for the next round's."""
DIGESTS_PER_FILE = 3
"""A run may stop between recording a file and writing it, so a few digests are kept for each."""
DIGEST_LENGTH = 12
MAX_ATTEMPTS = 8
Record = dict[str, list[str]]
"""The shortened digests of the last few versions of each file, the newest first."""


def open_results(data: Store, address: str, endpoint: str, folders: Iterable[str] = ()) -> Store:
    """Open `--out`, and check before any work that the results can be written there.

    Args:
        data: The user's dataset, which must never be written to.
        address: The value of `--out`.
        endpoint: The URL of the S3 server, if the address is in a bucket.
        folders: The folders that the command will write within `--out`.

    Raises:
        InputError: The place is not writable, overlaps the dataset, or holds a file that has the
            name of a result and that labelmend did not write.
    """
    out = open_outside(data, "--out", address, endpoint)
    for folder in folders:
        within = open_outside(data, "--out", posixpath.join(address, folder), endpoint)
        if any(lies_within(source, within) for source in (data, data.images) if source):
            raise InputError(f"the results would write over {data.address}; choose another --out")
    _require_replaceable(out, COMMON_RESULTS)
    return out


def publish(
    out: Store,
    files: dict[str, bytes],
    make_summary: Callable[[], bytes],
    write_dataset: Callable[[], None] | None = None,
) -> None:
    """Replace the results of the last run with those of this one.

    The last summary is removed first and the new one is written last, so results that lack a
    summary are known to be unfinished.

    Args:
        out: The results folder.
        files: The content of each result, by its path within that folder.
        make_summary: Returns the content of `summary.json`. It is called after all else has been
            written, so that the summary can include the time that this took.
        write_dataset: Writes `dataset/`, which is too large to hold in `files`.

    Raises:
        InputError: A file that labelmend did not write is in the way. Nothing has been changed.
        LabelmendError: Other runs keep writing to the same place.
    """
    present, record = _require_replaceable(out, [*files, SUMMARY])
    if "to_label.csv" in files:
        present |= file_digests(out, [name for name in record if name.startswith(PROPOSED)])
    # The summary is checked just before its removal, because another run may write one until then.
    present.pop(SUMMARY, None)
    _keep_edited_files(out, present, record, files)
    _write_record(out, record, files)
    outdated = present.keys() - files.keys()

    def write() -> None:
        _remove_summary(out)
        for name in outdated:
            out.remove(name)
        _record_and_write(out, files, outdated)
        if write_dataset:
            write_dataset()
        _record_and_write(out, {SUMMARY: make_summary()})

    write_with_retry(out, write)


def write_files(out: Store, files: dict[str, bytes]) -> None:
    """Write files that have no summary, such as an export. Edited ones are kept, as in `publish`.

    Raises:
        InputError: A file that labelmend did not write is in the way. Nothing has been changed.
    """
    present, record = _require_replaceable(out, files)
    _keep_edited_files(out, present, record, files)
    _write_record(out, record, files)
    _write_all(out, files)


def write_with_retry(out: Store, write: Callable[[], None]) -> None:
    """Call `write`, and again if another run began to write meanwhile, so that no mixture remains.

    Nothing is locked, so a run that is killed holds up no other.
    """
    token = uuid.uuid4().hex.encode()
    for attempt in range(MAX_ATTEMPTS):
        out.write(WRITER, token)
        started = monotonic()
        write()
        with suppress(FileNotFoundError):
            if out.read(WRITER) == token:
                out.remove(WRITER)
                return
        # The other run probably needs about as long to write as this one did.
        sleep((monotonic() - started) * random.uniform(1, 2 + 2**attempt))
    raise LabelmendError(f"other runs keep writing to {out.address}; give each its own --out")


def _require_replaceable(out: Store, names: Iterable[str]) -> tuple[dict[str, str], Record]:
    """Return the digests of those files that exist, and the record. Refuse one that is not in it.

    The record is read last, because another run records each file before it writes it.
    """
    present = file_digests(out, names)
    record = _read_record(out, present)
    if foreign := sorted(present.keys() - record.keys()):
        raise InputError(
            f"{out.address}/{foreign[0]} was not written by labelmend and would be replaced;"
            " move it, or choose another --out"
        )
    return present, record


def _keep_edited_files(
    out: Store, present: dict[str, str], record: Record, files: dict[str, bytes]
) -> None:
    for name, present_digest in present.items():
        is_unchanged = name in files and digest(files[name]) == present_digest
        if not is_unchanged and present_digest[:DIGEST_LENGTH] not in record[name]:
            _keep_copy(out, name, present_digest)


def _remove_summary(out: Store) -> None:
    """Remove the last run's summary. If a person has edited or written it, keep a copy."""
    if not (present_digest := file_digest(out, SUMMARY)):
        return
    if recorded := _read_record(out).get(SUMMARY):
        is_edited = present_digest[:DIGEST_LENGTH] not in recorded
    else:
        is_edited = out.exists(SUMMARY) and not _has_labelmend_summary(out)
    if is_edited:
        _keep_copy(out, SUMMARY, present_digest)
    out.remove(SUMMARY)


def _has_labelmend_summary(out: Store) -> bool:
    try:
        return "labelmend" in json.loads(out.read(SUMMARY))["versions"]
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return False


def _keep_copy(out: Store, name: str, content_digest: str) -> None:
    """Copy an edited file to a name that is free. An earlier copy may have been edited too."""
    stem, extension = posixpath.splitext(name)
    for number in count(1):
        mark = content_digest[:6] if number == 1 else f"{content_digest[:6]}-{number}"
        copy = f"{stem}.kept-{mark}{extension}"
        if file_digest(out, copy) in (None, content_digest):
            break
    with out.stream(name) as file:
        size = file.seek(0, 2)
    out.write_chunks(copy, verified_chunks(out, name, content_digest), size)


def _record_and_write(out: Store, files: dict[str, bytes], removed: Container[str] = ()) -> None:
    """Record files and write them. The record is read anew, as another run may have changed it."""
    record = {name: digests for name, digests in _read_record(out).items() if name not in removed}
    _write_record(out, record, files)
    _write_all(out, files)


def _write_all(out: Store, files: dict[str, bytes]) -> None:
    list(prefetch(lambda file: out.write(*file), files.items(), TRANSFERS))


def _read_record(out: Store, present: Iterable[str] = ()) -> Record:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(out.read(RECORD)))
    # Copying a folder often drops hidden files. A summary then shows that these are results, though
    # not whether they were edited, so each is treated as edited.
    return {name: [] for name in present} if _has_labelmend_summary(out) else {}


def _write_record(out: Store, record: Record, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        newest_first = [digest(content)[:DIGEST_LENGTH], *record.get(name, ())]
        record[name] = list(dict.fromkeys(newest_first))[:DIGESTS_PER_FILE]
    out.write(RECORD, json.dumps({SUMMARY: []} | record).encode())
