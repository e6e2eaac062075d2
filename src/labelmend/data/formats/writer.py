"""What the writers of all formats share."""

import posixpath
import re
from abc import ABC, abstractmethod

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Source, stem

OUTLINED = "the label has a polygon, a mask or keypoints, which a new box would contradict"


class RefusedError(Exception):
    """The format cannot take a change without losing something; the message says why."""


class Writer(ABC):
    """A change deletes a label (nothing proposed), adds one (nothing given), or alters one.

    One with neither only marks an unlabelled image as background.
    """

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        self.source, self.dataset, self.settings = source, dataset, settings
        self.written: dict[str, bytes] = {}
        self.moved: dict[str, str] = {}
        self._by_folder = {posixpath.dirname(s.image): s for s in dataset.samples if s.label_file}

    @abstractmethod
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        """Returns the label file. If it raises RefusedError, nothing has changed."""

    def files(self) -> dict[str, bytes]:
        return self.written

    def neighbour(self, sample: Sample) -> Sample:
        """The labelled image whose example an unlabelled one follows: nearest, in its split."""
        folder = posixpath.dirname(sample.image)
        return self._by_folder.get(folder) or max(
            self._by_folder.values(),
            key=lambda s: (s.split == sample.split, len(posixpath.commonpath([s.image, folder]))),
        )

    def new_file(self, sample: Sample, folder: str, extension: str) -> str:
        """A label file of the image's own, which no other image could be taken to mean."""
        file = posixpath.join(folder, stem(sample.image) + extension)
        meant = self.source.find_images(file, file, any_extension=True)
        if file in self.source.sizes or file in self.written or len(meant) > 1:
            raise RefusedError(f"{file} could be the label file of another image")
        return file


def position(change: Finding) -> int:
    """The number in `line 3`, `object 3` or `annotations[2]`."""
    return int(re.sub(r"\D", "", change.where))
