"""An image of another class moves to that class's folder."""

import posixpath
from collections import Counter
from itertools import count

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.folders.reader import places
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError, Writer


class FolderWriter(Writer):
    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self.places = places(source.images)
        labelled = (sample for sample in dataset.samples if sample.label_file)
        self.parts = Counter((self.places[s.image].part, s.split) for s in labelled)
        self.taken = {name.casefold() for name in source.sizes}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        place, [change] = self.places[sample.image], changes
        part = place.part
        if sample.split != "train" and (part, "train") in self.parts:
            raise RefusedError("moving it would take it out of the list or table of its split")
        if (part, sample.split) not in self.parts:
            part = next((p for (p, s), _ in self.parts.most_common() if s == sample.split), part)
        name, extension = posixpath.splitext(
            posixpath.join(part, change.proposed_label, place.rest)
        )
        # Classes often number their images alike, and some file systems ignore letter case.
        names = (f"{name}{f'-{number}' * (number > 1)}{extension}" for number in count(1))
        self.moved[sample.image] = free = next(n for n in names if n.casefold() not in self.taken)
        self.taken.add(free.casefold())
        return free
