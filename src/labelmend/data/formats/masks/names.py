"""Match mask files with their images by name, whatever endings and prefixes the two have."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from labelmend.data.formats.source import name_key, stem

MASK_ENDING = re.compile(
    r"(?<=.)([-_.](?:mask|scribbles?|seg|segmentation|label|gt))([-_ ]?\(?\d{1,3}\)?)?$", re.I
)
"""An ending that marks a mask, and the number of the file if one mask has several."""
LAST_WORD = re.compile(r"(?:^|[-_. ]+)[^\W\d_][^\W_]*$")
MIN_ENDING_SHARE = 0.05
"""An ending is no part of what tells images apart if at least this share of all files have it."""
MAX_NAMESAKES = 40
"""Among more files of one name, only those in related folders are compared."""


class Names:
    """The parts of the names of a dataset's image files, masks included.

    `town_12_gtFine_labelIds.png` has the core `town_12` and the ending `_gtFine_labelIds`. A name
    that recurs in many folders, such as `label.png`, is all ending.
    """

    def __init__(self, files: list[str]) -> None:
        remainders = defaultdict(set)
        for file in files:
            name = stem(file)
            for ending in _endings(name):
                remainders[ending].add(name.removesuffix(ending) or posixpath.dirname(file))
        fewest = max(2, MIN_ENDING_SHARE * len(files))
        self._common = {ending for ending, rests in remainders.items() if len(rests) >= fewest}

    def split(self, file: str) -> tuple[str, str]:
        """Return the core and the ending of a file's name, less the number of a mask's part."""
        name = stem(file)
        if marked := MASK_ENDING.search(name):
            name = name[: marked.end(1)]
        common = (ending for ending in _endings(name) if ending in self._common)
        ending = max([marked[1] if marked else "", *common], key=len)
        return name.removesuffix(ending), ending

    def marks(self, file: str) -> list[str]:
        """Return what may set a kind of file apart: its folders, its ending and its prefix."""
        core, ending = self.split(file)
        prefix = re.match(r"\D+(?=\d)", core)
        return [*file.split("/")[:-1], *filter(None, [ending, prefix and f"{prefix[0]}*"])]

    def keys(self, file: str) -> list[str]:
        """Return what a file's name may share with its partner's: all, its core, its numbers."""
        core, _ = self.split(file)
        numbers = "".join(f"/{number}" for number in re.findall(r"\d+", core))
        core_key = name_key(core) or f"{posixpath.dirname(file)}/"
        return [name_key(stem(file)), core_key, *filter(None, [numbers])]


def _endings(name: str) -> Iterator[str]:
    """Yield a name's last word, its last two words and so on, as far as a number."""
    rest = name
    while rest and (word := LAST_WORD.search(rest)):
        rest = rest[: word.start()]
        if rest or not re.search(r"\d", name):
            yield name[len(rest) :]


class Namesakes:
    """Finds, among some files, those whose names match another file's."""

    def __init__(self, names: Names, files: Iterable[str]) -> None:
        self._names = names
        self._by_key = defaultdict(list)
        for file in files:
            for key in dict.fromkeys(names.keys(file)):
                self._by_key[key].append(file)
        self._by_folder: dict[str, dict[tuple[int, str], list[str]]] = {}

    def of(self, file: str, key: str) -> list[str]:
        """Return the other files that have one of the file's `Names.keys`."""
        files = self._by_key.get(key, [])
        if len(files) > MAX_NAMESAKES:  # The frames of a thousand videos may share their names.
            if key not in self._by_folder:
                self._by_folder[key] = defaultdict(list)
                for other in files:
                    for place in _places(other):
                        self._by_folder[key][place].append(other)
            related = (self._by_folder[key].get(place, []) for place in _places(file))
            files = list({f: 0 for some in related if len(some) <= MAX_NAMESAKES for f in some})
        return [other for other in files if other != file]


def _places(file: str) -> list[tuple[int, str]]:
    """Return the file's folders, each with its distance from the file."""
    return list(enumerate(file.split("/")[-2::-1]))


def name_like(core: str, example_core: str, example_mask: str) -> str:
    """Return the stem of a new mask, from the core of its image's name and another such pair.

    It is empty if the example's name does not follow from its image's.
    """
    if example_core in example_mask:
        return example_mask.replace(example_core, core, 1)
    numbers, example_numbers = (re.findall(r"\d+", name) for name in (core, example_core))
    in_mask = re.findall(r"\d+", example_mask)[: len(numbers)]
    if not numbers or in_mask != example_numbers:
        return ""
    remaining = iter(numbers)
    return re.sub(r"\d+", lambda _: next(remaining), example_mask, count=len(numbers))
