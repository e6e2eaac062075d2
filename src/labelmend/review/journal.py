"""Keep the decisions of `labelmend review` beside the results, and read decisions from anywhere.

The folder holds ordinary decision files. Each is small, so that saving one decision takes the same
time however many there are, also in a bucket. No decision is in two of them.
"""

import posixpath
import uuid
from datetime import UTC, datetime

from labelmend.core.errors import InputError
from labelmend.core.parallel import TRANSFERS, prefetch
from labelmend.review.decisions import FILE, Decision, ImageDecision, parse, serialise
from labelmend.storage.base import Store
from labelmend.storage.folder import Folder
from labelmend.storage.stores import locate, open_store

FOLDER = "decisions"
DECISIONS_PER_FILE = 50


def read_decisions(data: Store, addresses: list[str], endpoint: str) -> list[Decision]:
    """Return the decisions that lie within a dataset, and then those at each address.

    Args:
        data: The dataset.
        addresses: Each is a file, a folder of such files, or results that hold such a folder.
        endpoint: The URL of the S3 server.

    Raises:
        InputError: An address holds no decisions, or a file is damaged.
    """
    merged = parse(data.read(FILE), FILE) if data.exists(FILE) else []
    for address in addresses:
        store, name = locate(address, endpoint)
        if name and store.exists(name):
            decisions = parse(store.read(name), address)
        else:
            folder = address
            if open_store(address, endpoint).exists("summary.json"):
                folder = posixpath.join(address, FOLDER)
            journal = Journal(open_store(folder, endpoint))
            if not journal.files:
                raise InputError(f"there is no file {address}, and no decisions lie in {folder}")
            decisions = journal.decisions()
        merged += [decision.model_copy(update={"source": address}) for decision in decisions]
    return merged


class Journal:
    """A folder of decision files, to which one process adds files of its own.

    Raises:
        InputError: A file in the folder is damaged.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        names = sorted(name for name in store.sizes() if name.endswith(".json"))
        self.files = dict(zip(names, prefetch(self._read, names, TRANSFERS), strict=True))
        self._file_of = {
            (decision.image, decision.reviewer): name
            for name, decisions in self.files.items()
            for decision in decisions
            if isinstance(decision, ImageDecision)
        }
        self._prefix = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
        self._added = 0

    def decisions(self) -> list[Decision]:
        """Return the decisions about single fixes, and then those about images, earliest first."""
        every = [decision for decisions in self.files.values() for decision in decisions]
        about_images = [decision for decision in every if isinstance(decision, ImageDecision)]
        about_fixes = [decision for decision in every if not isinstance(decision, ImageDecision)]
        return [*about_fixes, *sorted(about_images, key=lambda decision: decision.time)]

    def save(self, decision: ImageDecision) -> None:
        """Store a decision in the place of its reviewer's last one about that image, if any."""
        key = decision.image, decision.reviewer
        name = self._file_of.get(key)
        if not name:
            name = f"{self._prefix}-{self._added // DECISIONS_PER_FILE:04}.json"
            self._added += 1
        self._write(name, [*self._others_in(name, key), decision])
        self._file_of[key] = name

    def withdraw(self, image: str, reviewer: str) -> None:
        """Remove a reviewer's decision about an image from every file that holds one."""
        key = image, reviewer
        for name, decisions in list(self.files.items()):
            if any(_is_about(key, decision) for decision in decisions):
                self._write(name, self._others_in(name, key))
        self._file_of.pop(key, None)

    def _others_in(self, name: str, key: tuple[str, str]) -> list[Decision]:
        """Read a file anew, since another process may have added to it, and leave one out."""
        stored = self._read(name) if name in self.files and self.store.exists(name) else []
        return [decision for decision in stored if not _is_about(key, decision)]

    def _read(self, name: str) -> list[Decision]:
        return parse(self.store.read(name), f"{self.store.address}/{name}")

    def _write(self, name: str, decisions: list[Decision]) -> None:
        if isinstance(self.store, Folder):
            self.store.write_durably(name, serialise(decisions))
        else:
            self.store.write(name, serialise(decisions))
        self.files[name] = decisions


def _is_about(key: tuple[str, str], decision: Decision) -> bool:
    return isinstance(decision, ImageDecision) and (decision.image, decision.reviewer) == key
