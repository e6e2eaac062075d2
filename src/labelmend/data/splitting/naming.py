"""Tell which folders and files are named for a split, and what another split's are called."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from labelmend.core.dataset import Split
from labelmend.data.formats.source import stem
from labelmend.data.formats.split_names import WORDS, split_mentioned, splits_among

WORD_PATTERNS = {
    split: re.compile("|".join(sorted(words.split("|"), key=len, reverse=True)), re.IGNORECASE)
    for split, words in WORDS.items()
}


def with_word(name: str, old: Split, new: str) -> str:
    """Return a name with another word in place of that for its split, as in `val2017`."""
    return WORD_PATTERNS[old].sub(new, name, count=1)


class SplitNames:
    """The folders of a dataset that are named for splits, and its files that are.

    Args:
        files: All of the dataset's files.
        listings: Those that list many images, and so may be named for a split.
        classes: The names of the classes, since a class may be called `train` too.
    """

    def __init__(self, files: Iterable[str], listings: Iterable[str], classes: Collection[str]):
        children = defaultdict(set)
        for folder in set(map(posixpath.dirname, files)):
            parts = PurePosixPath(folder).parts
            for depth, name in enumerate(parts):
                children["/".join(parts[:depth])].add(name)
        self._folders: dict[str, Split] = {}
        for parent, names in sorted(children.items()):
            named = splits_among(names)
            if len(set(named.values())) > 1 or named.keys().isdisjoint(classes):
                self._folders |= {posixpath.join(parent, n): named[n] for n in sorted(named)}
        self._listings = sorted(listings)

    def folder_of(self, path: str, split: Split) -> str:
        """Return the outermost folder around a file that is named for this split, or ""."""
        parents = map(str, reversed(PurePosixPath(path).parents))
        return next((folder for folder in parents if self._folders.get(folder) == split), "")

    def split_of_listing(self, file: str) -> Split | None:
        """Return the split that a file's own name or else its folders stand for."""
        parents = map(str, reversed(PurePosixPath(file).parents))
        return split_mentioned(stem(file)) or next(
            filter(None, map(self._folders.get, parents)), None
        )

    def moved(self, path: str, old: Split, new: Split) -> str:
        """Return a file's path in the folder of another split, or unchanged if it lies in none."""
        if old == new or not (folder := self.folder_of(path, old)):
            return path
        siblings = (other for other, split in self._folders.items() if split == new)
        return _counterpart(folder, old, new, siblings) + path.removeprefix(folder)

    def listing_for(self, file: str, old: Split, new: Split) -> str:
        """Return the file that is to another split what this one is to its own."""
        file = self.moved(file, old, new)
        if old == new or split_mentioned(stem(file)) != old:
            return file
        siblings = (other for other in self._listings if split_mentioned(stem(other)) == new)
        return _counterpart(file, old, new, siblings)


def _counterpart(path: str, old: Split, new: Split, existing: Iterable[str]) -> str:
    """Return the existing path that differs only in its split's word, or else a new one."""

    def reworded(path: str, split: Split, word: str) -> str:
        folder, name = posixpath.split(path)
        return posixpath.join(folder, with_word(name, split, word))

    pattern = reworded(path, old, "/")
    matches = (other for other in existing if reworded(other, new, "/") == pattern)
    return next(matches, reworded(path, old, new))
