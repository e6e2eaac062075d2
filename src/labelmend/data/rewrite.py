"""Write changes into label files, in their own format, and leave all else as it was."""

import re
from dataclasses import dataclass, field

from labelmend.core.dataset import SOUND_LABEL_LINT, Dataset, Finding, Sample, by_image
from labelmend.core.settings import Settings
from labelmend.data.box_edits import moved_box, outline_of, renames_box
from labelmend.data.formats.first_labels import FirstLabelsWriter
from labelmend.data.formats.registry import FORMATS, NO_FORMAT
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.formats.yolo.relocation import relocated_files
from labelmend.data.held_out import unreadable_shared_files
from labelmend.data.provenance import ACCEPTED

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
HAS_LINT = "its label file has lint, so its labels may have been misread"


@dataclass
class Rewritten:
    """The result of writing some changes into a dataset's label files."""

    files: dict[str, bytes] = field(default_factory=dict)
    """The content of each file that is new or has changed."""
    moved: dict[str, str] = field(default_factory=dict)
    """The new path of each image that moves."""
    made: list[Finding] = field(default_factory=list)
    """The changes that the files hold."""
    refused: list[Finding] = field(default_factory=list)
    """The changes that could not be written. The detail of each ends with the cause."""


def rewrite(
    source: Source, dataset: Dataset, settings: Settings, changes: list[Finding]
) -> Rewritten:
    """Return the label files as they are after the changes. Nothing is written.

    A change is made in every file that labels its image, or in none. If one of an image's changes
    is refused, so are the others that may depend on it.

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
    is_first = dataset.format == NO_FORMAT
    writer_type = FirstLabelsWriter if is_first else FORMATS[dataset.format].writer(dataset.task)
    writer = writer_type(source, dataset, settings)
    result = Rewritten()
    samples = {sample.image: sample for sample in dataset.samples}
    linted = {finding.image for finding in dataset.lint if finding.kind not in SOUND_LABEL_LINT}
    unreadable = next(iter(unreadable_shared_files(dataset)), None)
    for image, image_changes in sorted(by_image(changes).items()):
        sample = samples[image]
        if image in linted:
            result.refused += [change.with_cause(HAS_LINT) for change in image_changes]
        elif unreadable and not sample.label_file:
            cause = f"{unreadable} could not be read, and may hold the image's labels"
            result.refused += [change.with_cause(cause) for change in image_changes]
        else:
            made, refused = _apply(writer, sample, image_changes)
            result.made += made
            result.refused += refused
    # Labels of any format may come with a `data.yaml`, which must name the copy.
    result.files, result.moved = writer.files() | relocated_files(source, dataset), writer.moved
    return result


def _apply(
    writer: Writer, sample: Sample, changes: list[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """Make as many of an image's changes as is safe, and return those made and those refused."""
    made: list[Finding] = []
    refused: list[Finding] = []
    while changes:
        try:
            _require_storable(writer, changes)
            file = writer.apply(sample, changes)
        except RefusedError as error:
            retried = _independent_changes(sample, changes)
            refused += [
                change.with_cause(str(error)) for change in changes if change not in retried
            ]
            changes = retried
        else:
            made = [change.model_copy(update={"file": file}) for change in changes]
            break
    return made, refused


def _require_storable(writer: Writer, changes: list[Finding]) -> None:
    """Refuse what only a person's changes can hold, and no writer expects."""
    for change in changes:
        if outline_of(change) and not writer.writes_outlines:
            raise RefusedError("this format cannot store an outline")
        name = change.proposed_label
        if CONTROL_CHARACTER.search(name) and not any(name in c for c in writer.dataset.classes):
            raise RefusedError("the name of a new class has a control character")


def _independent_changes(sample: Sample, refused: list[Finding]) -> list[Finding]:
    """Return a smaller part of some refused changes that is right without the rest, if any is.

    A model's changes to boxes may depend on each other: it may delete a box because it adds a
    better one. But a person accepts each fix by itself, and a new class depends on nothing.
    """
    if not sample.label_file:
        return []  # a new label file says that the image has no other objects
    renames = [
        change
        for change in refused
        if renames_box(change) and not (moved_box(change) or outline_of(change))
    ]
    accepted = [change for change in refused if change.detail.startswith(ACCEPTED)]
    either = [change for change in refused if change in renames or change in accepted]
    return next((part for part in (either, renames) if len(part) < len(refused)), [])
