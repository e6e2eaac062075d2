"""The files of a dataset, and how to find the image that a label file names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.image_types import UNREAD_TYPES
from labelmend.data.images import EXTENSIONS
from labelmend.data.tags import composed
from labelmend.storage.base import Store

MAX_FILE_BYTES = 1 << 30
ROOT = "/"
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
PREVIEW = re.compile(r"visuali[sz]|preview|overlay|(?<![a-z])viz(?![a-z])|[-_]vis(?![a-z])", re.I)
Folders = tuple[str, ...]
"""The last folders of a path. It begins with ROOT if it holds all of them."""


def stem(path: str) -> str:
    """Return a file's name without its folders and its extension."""
    return posixpath.splitext(posixpath.basename(path))[0]


def suffix(path: str) -> str:
    """Return a file's extension in lower case, with the dot."""
    return posixpath.splitext(path)[1].lower()


def name_key(name: str) -> str:
    """Return the form in which file names are compared: without case, padding or loose accents."""
    return composed(name).casefold().strip()


def is_preview(path: str) -> bool:
    """Return whether a path says that the image has its labels drawn on it, for people to see."""
    return bool(PREVIEW.search(posixpath.dirname(path)))


class Source:
    """The files of a dataset. Only listed files can be read, so no label can lead outside it.

    Args:
        store: Where the dataset lies.
        digests: The digests of files that were read earlier in the run.

    Attributes:
        sizes: The size of each file in bytes, sorted by path.
        images: The paths that have the extension of an image.
        digests: The digest of each file that has been read, except for images.
    """

    def __init__(self, store: Store, digests: Mapping[str, str] | None = None) -> None:
        self.store = store
        self.digests = dict(digests or {})
        self.sizes = dict(sorted(store.sizes().items()))
        self.images = self.with_suffix(*EXTENSIONS)
        self._images = set(self.images)
        self._by_stem = defaultdict(list)
        for image in self.images:
            self._by_stem[name_key(stem(image))].append(image)
        self._by_ending: dict[str, dict[Folders, list[str]]] = {}

    @cached_property
    def has_padded_names(self) -> bool:
        """Whether the name of an image begins with a space."""
        return any(stem(image).startswith(" ") for image in self.images)

    def with_suffix(self, *suffixes: str) -> list[str]:
        """Return the files that have one of these extensions."""
        return [name for name in self.sizes if suffix(name) in suffixes]

    def read(self, name: str) -> bytes:
        """Return a file's content.

        Raises:
            MalformedError: The file is too large, or cannot be read.
            LabelmendError: A label file has changed since it was first read.
        """
        if self.sizes[name] > MAX_FILE_BYTES:
            raise MalformedError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        try:
            content = self.store.read(name)
        except OSError as error:
            raise MalformedError(error.strerror or str(error)) from error
        if suffix(name) not in EXTENSIONS:
            current = digest(content)
            if self.digests.setdefault(name, current) != current:
                raise LabelmendError(f"{name} changed during the run; start it again")
        return content

    def text(self, name: str) -> str:
        """Return a UTF-8 file's text, without any byte order mark. It raises what `read` does."""
        try:
            return self.read(name).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise MalformedError("not UTF-8 text; save it as UTF-8") from error

    def images_named(self, named: str, near: str) -> list[str]:
        """Return what `find_images` does, for a name that may lack its extension."""
        if suffix(named) in EXTENSIONS:
            return self.find_images(named, near)
        if suffix(named) in UNREAD_TYPES:  # The labels may be older than a conversion.
            return self.find_images(named, near, any_extension=True)
        images = self.find_images(f"{named}.jpg", near, any_extension=True)
        if not images and re.fullmatch(r"\d+\.0", named):  # as pandas may write a whole number
            return self.images_named(named.removesuffix(".0"), near)
        return images

    def find_images(
        self, named: str, near: str, skip: Container[str] = (), any_extension: bool = False
    ) -> list[str]:
        """Return the images that a label file may mean by a path.

        Such paths are often stale, or from another machine. So among the images with that file
        name, the one at that path from the label file wins. Next come those that share the longest
        ending with the path, and then those whose folders share most words with the label file's.
        A folder of previews yields to any other, and `Annotations/a.xml` prefers `JPEGImages/`.

        Args:
            named: The path as the label file states it.
            near: The label file.
            skip: Images that cannot be meant, such as masks.
            any_extension: Whether an image may have another extension than the path.

        Returns:
            The best matches. There are several if the path is ambiguous.
        """
        if "/" not in near and named in self._images and named not in skip:
            return [named]
        path = PurePosixPath(named.replace("\\", "/"))
        key, extension = name_key(path.stem), path.suffix.lower()

        def usable(images: Iterable[str]) -> list[str]:
            allowed = (image for image in images if image not in skip)
            return [image for image in allowed if any_extension or suffix(image) == extension]

        def similarity(image: str) -> tuple[bool, bool, int, bool]:
            folder = posixpath.dirname(image)
            return (
                not is_preview(image),
                _is_in_usual_folder(image, near),
                len(path_words(folder) & path_words(near)),
                composed(stem(image)) == composed(path.stem),
            )

        if len(namesakes := self._by_stem.get(key, [])) < 2:
            return usable(namesakes)
        by_ending = self._images_by_ending(key)
        for ending in _endings_to_try(PurePosixPath(composed(str(path))), composed(near)):
            if matches := usable(by_ending.get(ending, ())):
                best = max(map(similarity, matches))
                return [image for image in matches if similarity(image) == best]
        return []

    def _images_by_ending(self, key: str) -> dict[Folders, list[str]]:
        """Index the images of one name by each ending of their folders.

        The frames of a thousand videos may share their names, so a search must not visit them all.
        """
        if key not in self._by_ending:
            by_ending = defaultdict(list)
            for image in self._by_stem[key]:
                folders = (ROOT, *composed(image).split("/")[:-1])
                for start in range(len(folders) + 1):
                    by_ending[folders[start:]].append(image)
            self._by_ending[key] = by_ending
        return self._by_ending[key]


def _is_in_usual_folder(image: str, label_file: str) -> bool:
    """Return whether an image lies in a folder such as `images`, beside that of its own labels."""
    parent, folder = posixpath.split(posixpath.dirname(image))
    is_sibling = parent == posixpath.dirname(posixpath.dirname(label_file))
    return is_sibling and folder.lower() in IMAGE_FOLDERS and stem(image) == stem(label_file)


def _endings_to_try(path: PurePosixPath, label_file: str) -> list[Folders]:
    """Return the folders in which a stated path may lie, the most specific first."""
    folders = path.parent.parts
    if path.is_absolute():
        return [folders[start:] for start in range(1, len(folders) + 1)]
    resolved = posixpath.dirname(posixpath.normpath(PurePosixPath(label_file).parent / path))
    exact = (ROOT, *filter(None, resolved.split("/")))
    return [exact, *(folders[start:] for start in range(len(folders) + 1))]


@lru_cache(maxsize=1 << 16)
def path_words(path: str) -> set[str]:
    """Return the words in a path, in lower case."""
    return set(name_key(path).translate(str.maketrans("/_-.", "    ")).split())
