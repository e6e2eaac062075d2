"""Write `dataset/`: a copy of the user's dataset, with some files replaced or moved.

People go on to correct labels in that copy, so a later mend replaces only files that are just as a
mend wrote them. A hidden record holds their digests. It is written before the copying starts, which
lets the next mend tell a half-written copy from an edited one.
"""

import json
import posixpath
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.core.progress import track
from labelmend.core.settings import Settings
from labelmend.data.formats.changes_file import earlier_changes
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import Rewritten
from labelmend.storage.base import Store
from labelmend.storage.folder import Folder
from labelmend.storage.stores import open_store
from labelmend.storage.transfer import file_digest, file_digests, verified_chunks

FOLDER = "dataset"
RECORD = ".labelmend.json"
Record = dict[str, str]
"""The digest of each file. While a copy is under way a file has several, with spaces between."""


@dataclass(frozen=True)
class _PlannedFile:
    source_name: str
    digest: str


def require_replaceable(data: Store, settings: Settings) -> None:
    """Refuse before any work if the mended dataset could not be written at the end."""
    earlier_changes(Source(data))
    _require_untouched(_open_copy(settings), {})


def write(
    source: Source,
    dataset: Dataset,
    rewritten: Rewritten,
    settings: Settings,
    left_out: Collection[str] = (),
) -> None:
    """Make `dataset/` hold the mended dataset. Files that are already right are left as they are.

    The files in `left_out` are not copied.

    Raises:
        InputError: A person has added or edited a file there.
        LabelmendError: The user's dataset has changed since it was audited.
    """
    out, plan = _open_copy(settings), _plan(source, dataset, rewritten, left_out)
    planned = {name: file.digest for name, file in plan.items()}
    present, record = _require_untouched(out, planned)
    in_progress = json.dumps(_merged(record, present, planned)).encode()
    out.write(RECORD, in_progress)

    def require_still_untouched(name: str) -> None:
        """Check again just before a file is replaced or removed, since a copy can take hours."""
        if (now := file_digest(out, name)) and now not in (present.get(name), planned.get(name)):
            _require_recorded(out, {name: now}, _read_record(out))

    def copy(name: str) -> None:
        file = plan[name]
        if present.get(name) == file.digest:
            return
        require_still_untouched(name)
        if file.source_name in rewritten.files:
            out.write(name, rewritten.files[file.source_name])
        else:
            chunks = verified_chunks(source.store, file.source_name, file.digest)
            out.write_chunks(name, chunks, source.sizes[file.source_name])

    # Removing comes first: where names ignore case, an old name and a new one can be one file.
    stale = present.keys() - plan.keys()
    for name in stale:
        require_still_untouched(name)
        out.remove(name)
    for name in _label_caches(out.sizes().keys() | present.keys()):
        out.remove(name)
    if isinstance(out, Folder):
        out.remove_empty_folders_of(stale)
    deque(track(prefetch(copy, plan, TRANSFERS), "copy dataset", len(plan)), maxlen=0)
    # If another run has begun to write here, the record must go on listing the files of both.
    if out.read(RECORD) == in_progress:
        out.write(RECORD, json.dumps(planned).encode())


def _open_copy(settings: Settings) -> Store:
    return open_store(posixpath.join(settings.out, FOLDER), settings.endpoint)


def _plan(
    source: Source, dataset: Dataset, rewritten: Rewritten, left_out: Collection[str]
) -> dict[str, _PlannedFile]:
    """Return the files of the copy by their names there. Broken links are left out."""
    if gone := [sample.image for sample in dataset.samples if sample.image not in source.sizes]:
        raise LabelmendError(f"{gone[0]} was removed during the run; start it again")
    digests = dataset.file_digests | {sample.image: sample.digest for sample in dataset.samples}
    digests |= {name: digest(content) for name, content in rewritten.files.items()}
    names = sorted({*source.sizes, *rewritten.files} - {*_label_caches(source.sizes), *left_out})
    digests |= file_digests(source.store, [name for name in names if name not in digests])
    return {
        rewritten.moved.get(name, name): _PlannedFile(name, digests[name])
        for name in names
        if name in digests
    }


def _label_caches(names: Collection[str]) -> set[str]:
    """Return the files that Ultralytics leaves, such as `labels.cache` beside `labels/`.

    They would hold the labels as they were before the mend, so they are neither copied nor kept.
    """
    folders = {posixpath.dirname(name) for name in names}
    folders |= {posixpath.dirname(folder) for folder in folders}
    return {f"{posixpath.splitext(folder)[0]}.cache" for folder in folders}.intersection(names)


def _require_untouched(out: Store, planned: Record) -> tuple[dict[str, str], Record]:
    """Return the digests of the files that are there, and the record, unless one is a person's."""
    listed = out.sizes().keys()
    if isinstance(out, Folder) and (link := out.first_linked_folder(listed)):
        # It may lead into the user's dataset, which must never be written to.
        raise _refusal(out, link)
    names = listed - _label_caches(listed)
    present, record = file_digests(out, names), _read_record(out)
    _require_recorded(out, present, _merged(record, planned))
    return present, record


def _require_recorded(out: Store, present: dict[str, str], record: Record) -> None:
    for name in sorted(present):
        if present[name] not in record.get(name, "").split():
            raise _refusal(out, name)


def _refusal(out: Store, name: str) -> InputError:
    return InputError(
        f"{out.address}/{name} was added or edited since mend last wrote there;"
        " choose another --out, or delete that folder"
    )


def _read_record(out: Store) -> Record:
    """Return the record. Without a readable one, every file counts as a person's."""
    try:
        return {name: str(digests) for name, digests in json.loads(out.read(RECORD)).items()}
    except FileNotFoundError, ValueError, AttributeError:
        return {}


def _merged(*records: Record) -> Record:
    digests: dict[str, set[str]] = {}
    for record in records:
        for name, listed in record.items():
            digests.setdefault(name, set()).update(listed.split())
    return {name: " ".join(sorted(listed)) for name, listed in digests.items()}
