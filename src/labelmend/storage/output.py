"""Write results into `--out` without losing anything that is there.

A hidden record holds the digest of each file that labelmend wrote. A file that it never wrote is
not replaced, and one that a person edited since is kept under another name.
"""

import json
import posixpath
from collections.abc import Iterable
from contextlib import suppress

from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.storage.base import Store
from labelmend.storage.stores import lies_within, open_outside

RECORD = ".labelmend-results.json"
SUMMARY = "summary.json"
COMMON = (SUMMARY, "report.html", "findings.csv", "ranking.csv", "predictions.csv")
PROPOSED = "proposed/"
"""Files here would pass for the next run's, so they go when select next writes."""
REMEMBERED = 3
Record = dict[str, list[str]]


def _short(content: bytes) -> str:
    return digest(content)[:12]


def _present(out: Store, names: Iterable[str]) -> dict[str, str]:
    def look(name: str) -> tuple[str, str]:
        try:
            return name, _short(out.read(name))
        except FileNotFoundError:
            return name, ""

    return {name: found for name, found in prefetch(look, names, TRANSFERS) if found}


def _record(out: Store, present: dict[str, str]) -> Record:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(out.read(RECORD)))
    # Copying often drops hidden files. A summary of ours then vouches for what is beside it.
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        if "labelmend" in json.loads(out.read(SUMMARY))["versions"]:
            return {name: [] for name in present}
    return {}


def require_replaceable(out: Store, names: Iterable[str]) -> tuple[dict[str, str], Record]:
    """Returns the digests of those that exist, and the record, which writers renew first."""
    present = _present(out, names)
    record = _record(out, present)
    if foreign := sorted(present.keys() - record.keys()):
        raise InputError(f"{out.address}/{foreign[0]} is not labelmend's; choose another --out")
    return present, record


def open_results(data: Store, address: str, endpoint: str, folders: Iterable[str]) -> Store:
    """`--out`, checked before any work. `folders` are those that will be written within it."""
    out = open_outside(data, "--out", address, endpoint)
    for folder in folders:
        within = open_outside(data, "--out", posixpath.join(address, folder), endpoint)
        if any(lies_within(own, within) for own in (data, data.images) if own):
            raise InputError(f"the results would write over {data.address}; choose another --out")
    require_replaceable(out, COMMON)
    return out


def make_room(out: Store, files: dict[str, bytes]) -> None:
    present, record = require_replaceable(out, [*files, SUMMARY])
    if "to_label.csv" in files:
        present |= _present(out, (name for name in record if name.startswith(PROPOSED)))
    for name, found in present.items():
        if found not in record[name] and name != SUMMARY and found != _short(files.get(name, b"")):
            stem, extension = posixpath.splitext(name)
            out.write(f"{stem}.kept-{found[:6]}{extension}", out.read(name))
        if name not in files and name != SUMMARY:
            out.remove(name)
            del record[name]
    _note(out, record, files)


def write(out: Store, files: dict[str, bytes]) -> None:
    """The summary goes before any file is touched, so that none vouches for a mixture."""
    _note(out, _record(out, {}), files)
    out.remove(SUMMARY)
    list(prefetch(lambda file: out.write(*file), files.items(), TRANSFERS))


def _note(out: Store, record: Record, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        record[name] = list(dict.fromkeys([_short(content), *record.get(name, ())]))[:REMEMBERED]
    out.write(RECORD, json.dumps({SUMMARY: []} | record).encode())
