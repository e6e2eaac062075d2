"""Write changes into label files, in their own format, and leave all else as it was."""

from dataclasses import dataclass, field

from labelmend.core.dataset import SOUND_LABEL_LINT, Dataset, Finding, by_image
from labelmend.core.settings import Settings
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
    """Return the label files as they are after the changes. Nothing is written.

    An image gets all of its changes or none, in every file that labels it.

    Args:
        source: The dataset's files.
        dataset: What was read from them.
        settings: The run's options.
        changes: The fixes to make. Each names its label by `where`, as in `dataset`.

    Returns:
        The changed files, the changes that were made, and those that were refused.

    Raises:
        LabelmendError: A label file has changed since the dataset was read.
    """
    writer = FORMATS[dataset.format].writer(dataset.task)(source, dataset, settings)
    result = Rewritten()
    samples = {sample.image: sample for sample in dataset.samples}
    linted = {finding.image for finding in dataset.lint if finding.kind not in SOUND_LABEL_LINT}
    for image, image_changes in sorted(by_image(changes).items()):
        try:
            if image in linted:
                raise RefusedError("its label file has lint, so its labels may have been misread")
            file = writer.apply(samples[image], image_changes)
        except RefusedError as error:
            result.refused += [change.because(str(error)) for change in image_changes]
        else:
            result.made += [change.model_copy(update={"file": file}) for change in image_changes]
    result.files, result.moved = writer.files(), writer.moved
    return result
