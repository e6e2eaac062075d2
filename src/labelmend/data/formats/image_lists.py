"""Read text files that list the images of a split, one on each line."""

import posixpath
from collections.abc import Container
from dataclasses import dataclass

from labelmend.core.errors import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, suffix
from labelmend.data.images import EXTENSIONS


@dataclass(frozen=True)
class Line:
    """One line of a list."""

    text: str
    images: list[str]
    """The images that it may mean. Empty if it names none of the dataset's."""


def read_list(source: Source, file: str, training: Container[str] = ()) -> list[Line]:
    """Read a list of paths, or of names without an extension. A label may follow each.

    A stale path is matched by its file name. It is matched to one of the `training` images only if
    its folder agrees too, because `/data/holdout/1.jpg` does not mean `train/1.jpg`.
    """
    try:
        texts = [text.strip() for text in source.text(file).splitlines()]
    except MalformedError as error:
        raise InputError(
            f"cannot tell the splits, as the list {file} is unreadable: {error}"
        ) from error
    lines = []
    for text in filter(None, texts):
        images: list[str] = []
        for path in dict.fromkeys([text, text.split()[0]]):
            matches = _images_at(source, path.strip('"'), file)
            images = images or [i for i in matches if i not in training or _folders_agree(path, i)]
        lines.append(Line(text, images))
    return lines


def listed_images(source: Source, file: str, training: Container[str] = ()) -> list[str]:
    """Return every image that `read_list` finds in a list."""
    return [image for line in read_list(source, file, training) for image in line.images]


def _images_at(source: Source, path: str, file: str) -> list[str]:
    if suffix(path) in EXTENSIONS:
        return source.find_images(path, file)
    return source.find_images(f"{path}.txt", file, any_extension=True)


def _folders_agree(path: str, image: str) -> bool:
    """Return whether one path's folders are an ending of the other's."""
    written = [part for part in path.replace("\\", "/").split("/")[:-1] if part.strip(".")]
    actual = posixpath.dirname(image).split("/") if "/" in image else []
    return all(a == b for a, b in zip(written[::-1], actual[::-1], strict=False))
