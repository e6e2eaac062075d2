"""`dataset/`: a copy of the user's dataset, with some files replaced or moved.

People go on to correct labels in that copy. So a later mend replaces it only if it is still just as
it was written, which a hidden list of digests tells.
"""

import json
import posixpath

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.core.progress import track
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Source
from labelmend.data.provenance import earlier_changes
from labelmend.data.rewrite import Rewritten
from labelmend.storage.base import Store
from labelmend.storage.stores import open_store

FOLDER = "dataset"
RECORD = ".labelmend.json"
"""The digest of each file, or null while they are being written."""
DERIVED = ".cache"
"""Ultralytics leaves such files. They would hold the labels as they were before."""


def require_room(data: Store, settings: Settings) -> None:
    earlier_changes(Source(data))
    _require_untouched(_store(settings))


def write(source: Source, dataset: Dataset, rewritten: Rewritten, settings: Settings) -> None:
    out, replaced, moved = _store(settings), rewritten.files, rewritten.moved
    present = _require_untouched(out)
    audited = dataset.file_digests | {sample.image: sample.digest for sample in dataset.samples}
    if gone := [sample.image for sample in dataset.samples if sample.image not in source.sizes]:
        raise LabelmendError(f"{gone[0]} was removed during the run; start it again")

    def copy(name: str) -> str | None:
        try:
            content = replaced[name] if name in replaced else source.store.read(name)
        except FileNotFoundError:  # a broken link
            return None
        found = digest(content)
        if name not in replaced and audited.get(name, found) != found:
            raise LabelmendError(f"{name} changed during the run; start it again")
        if present.get(place := moved.get(name, name)) != found:
            out.write(place, content)
        return found

    names = sorted(name for name in {*source.sizes, *replaced} if not name.endswith(DERIVED))
    out.write(RECORD, b"null")
    copied = zip(
        track(prefetch(copy, names, TRANSFERS), "copy dataset", len(names)), names, strict=True
    )
    digests = {moved.get(name, name): found for found, name in copied if found}
    for stale in out.sizes().keys() - digests.keys():
        out.remove(stale)
    out.write(RECORD, json.dumps(digests).encode())


def _store(settings: Settings) -> Store:
    return open_store(posixpath.join(settings.out, FOLDER), settings.endpoint)


def _require_untouched(out: Store) -> dict[str, str]:
    """The digests of the files that are there."""
    try:
        recorded = json.loads(out.read(RECORD))
    except (FileNotFoundError, ValueError):
        recorded = {}
    if recorded is None:
        return {}
    names = [name for name in out.sizes() if not name.endswith(DERIVED)]
    present = dict(
        zip(names, prefetch(lambda name: digest(out.read(name)), names, TRANSFERS), strict=True)
    )
    if foreign := sorted(name for name in names if recorded.get(name) != present[name]):
        raise InputError(
            f"{out.address}/{foreign[0]} was added or edited since mend last wrote there;"
            " choose another --out, or delete that folder"
        )
    return present
