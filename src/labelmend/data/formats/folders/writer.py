"""Change an image's class by moving it to that class's folder."""

import posixpath
from collections import Counter
from itertools import count

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.folders.reader import parse_paths
from labelmend.data.formats.folders.references import References
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.tags import composed
from labelmend.storage.base import is_hidden


class FolderWriter(Writer):
    """Records where each changed image goes, within its split and under a name that is free."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self._paths = parse_paths(source.images)
        labelled = (sample for sample in dataset.samples if sample.label_file)
        self._parents = Counter((self._paths[s.image].parent, s.split) for s in labelled)
        self._folder_names = {
            (path.parent, composed(path.class_name)): path.class_name
            for path in self._paths.values()
        }
        self._references = References(source)
        self._taken = {name.casefold() for name in source.sizes}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        [change] = changes
        parent, label = self._parent_for(sample), change.proposed_label
        folder = self._folder_names.get((parent, composed(label)), label)
        if "/" in folder or "\\" in folder or is_hidden(folder):
            raise RefusedError(f"{label} cannot be the name of a folder")
        path = self._free_path(posixpath.join(parent, folder, self._paths[sample.image].rest))
        self._references.follow(sample.image, path)
        self._taken.add(path.casefold())
        self.moved[sample.image] = path
        return path

    def files(self) -> dict[str, bytes]:
        return self._references.files()

    def _parent_for(self, sample: Sample) -> str:
        """Return the folder that holds the class folders of the image's split."""
        parent = self._paths[sample.image].parent
        if sample.split != "train" and (parent, "train") in self._parents:
            raise RefusedError("moving it would take it out of the list or table of its split")
        if (parent, sample.split) in self._parents:
            return parent
        largest_first = (pair for pair, _ in self._parents.most_common())
        return next((folder for folder, split in largest_first if split == sample.split), parent)

    def _free_path(self, path: str) -> str:
        """Return the path, with a number such as `-2` added if another file has it.

        Classes often number their images alike, and some file systems ignore letter case.
        """
        name, extension = posixpath.splitext(path)
        numbered = (f"{name}-{number}{extension}" for number in count(2))
        while path.casefold() in self._taken:
            path = next(numbered)
        return path
