"""Write results into `--out` without losing anything that is there.

A hidden record holds the digests of the files that labelmend wrote. A file that it never wrote is
not replaced, and one that a person has edited since is kept under another name.
"""

import json
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.base import Store
from labelmend.storage.stores import lies_within, open_outside
from labelmend.storage.transfer import file_digest, file_digests, verified_chunks

RECORD = ".labelmend-results.json"
SUMMARY = "summary.json"
COMMON = (SUMMARY, "report.html", "findings.csv", "ranking.csv", "predictions.csv")
PROPOSED = "proposed/"
"""Select removes its earlier files from this folder, or they would pass for the next round's."""
REMEMBERED = 3
"""A run may stop between recording a file and writing it, so a few digests are kept for each."""
DIGEST_LENGTH = 12
Record = dict[str, list[str]]


def open_results(data: Store, address: str, endpoint: str, folders: Iterable[str]) -> Store:
    """Open `--out` and check it before any work. `folders` will be written within it."""
    out = open_outside(data, "--out", address, endpoint)
    for folder in folders:
        within = open_outside(data, "--out", posixpath.join(address, folder), endpoint)
        if any(lies_within(source, within) for source in (data, data.images) if source):
            raise InputError(f"the results would write over {data.address}; choose another --out")
    require_replaceable(out, COMMON)
    return out


def require_replaceable(out: Store, names: Iterable[str]) -> tuple[dict[str, str], Record]:
    """Refuse if any of these files exists and is not labelmend's.

    Returns the digests of those that exist, and the record. The record is read last, because
    another run that writes here records each file before it writes it.
    """
    present = file_digests(out, names)
    record = _read_record(out, present)
    if foreign := sorted(present.keys() - record.keys()):
        raise InputError(f"{out.address}/{foreign[0]} is not labelmend's; choose another --out")
    return present, record


def make_room(out: Store, files: dict[str, bytes]) -> None:
    """Prepare to write these files: keep a copy of each edited one, and record the new ones."""
    present, record = require_replaceable(out, [*files, SUMMARY])
    present.pop(SUMMARY, None)
    if "to_label.csv" in files:
        present |= file_digests(out, [name for name in record if name.startswith(PROPOSED)])
    for name, present_digest in present.items():
        is_unchanged = name in files and digest(files[name]) == present_digest
        if not is_unchanged and present_digest[:DIGEST_LENGTH] not in record[name]:
            _keep_copy(out, name, present_digest)
        if name not in files:
            out.remove(name)
            del record[name]
    _write_record(out, record, files)


def write(out: Store, files: dict[str, bytes]) -> None:
    """Write the files after `make_room`. End with `write_summary`.

    The last summary is removed first, so results that lack one are known to be unfinished.
    """
    summary_digest = file_digest(out, SUMMARY)
    record = _read_record(out)
    if summary_digest and _is_edited_summary(out, summary_digest, record.get(SUMMARY, [])):
        _keep_copy(out, SUMMARY, summary_digest)
    _write_record(out, record, files)
    out.remove(SUMMARY)
    list(prefetch(lambda file: out.write(*file), files.items(), TRANSFERS))


def write_summary(out: Store, content: bytes) -> None:
    """Record and write the summary, which marks the results beside it as complete."""
    _write_record(out, _read_record(out), {SUMMARY: content})
    out.write(SUMMARY, content)


def _is_edited_summary(out: Store, present_digest: str, recorded: list[str]) -> bool:
    if recorded:
        return present_digest[:DIGEST_LENGTH] not in recorded
    return not _has_labelmend_summary(out)


def _has_labelmend_summary(out: Store) -> bool:
    try:
        return "labelmend" in json.loads(out.read(SUMMARY))["versions"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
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


def _read_record(out: Store, present: Iterable[str] = ()) -> Record:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(out.read(RECORD)))
    # Copying a folder often drops hidden files. A summary then shows that these are results, though
    # not whether they were edited, so each is treated as edited.
    return {name: [] for name in present} if _has_labelmend_summary(out) else {}


def _write_record(out: Store, record: Record, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        newest_first = [digest(content)[:DIGEST_LENGTH], *record.get(name, ())]
        record[name] = list(dict.fromkeys(newest_first))[:REMEMBERED]
    out.write(RECORD, json.dumps({SUMMARY: []} | record).encode())
