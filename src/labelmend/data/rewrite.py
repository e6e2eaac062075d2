"""Write changes into label files, in their own format, and leave all else as it was."""

from dataclasses import dataclass, field

from labelmend.core.dataset import Dataset, Finding, by_image
from labelmend.core.settings import Settings
from labelmend.data import duplicates
from labelmend.data.formats.registry import FORMATS
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError


@dataclass
class Rewritten:
    files: dict[str, bytes] = field(default_factory=dict)
    """Only those that are new or differ."""
    moved: dict[str, str] = field(default_factory=dict)
    """The new path of each image that has one."""
    made: list[Finding] = field(default_factory=list)
    refused: list[Finding] = field(default_factory=list)
    """Each with the cause in its detail."""


def rewrite(
    source: Source, dataset: Dataset, settings: Settings, changes: list[Finding]
) -> Rewritten:
    """An image gets all of its changes or none. Nothing is written: the files are returned."""
    writer = FORMATS[dataset.format].writer(dataset.task)(source, dataset, settings)
    result = Rewritten()
    samples = {sample.image: sample for sample in dataset.samples}
    linted = {finding.image for finding in dataset.lint if finding.kind not in duplicates.KINDS}
    for image, own in sorted(by_image(changes).items()):
        try:
            if image in linted:
                raise RefusedError("its label file has lint, so its labels may have been misread")
            file = writer.apply(samples[image], own)
        except RefusedError as error:
            result.refused += [change.because(str(error)) for change in own]
        else:
            result.made += [change.model_copy(update={"file": file}) for change in own]
    result.files, result.moved = writer.files(), writer.moved
    return result
