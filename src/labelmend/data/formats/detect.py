"""Recognise a dataset's format from its files, and read its labels."""

from itertools import groupby

from labelmend.core.dataset import Finding
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.folders.reader import COLUMN
from labelmend.data.formats.labels import Column, Labels
from labelmend.data.formats.masks.sets import mask_sets
from labelmend.data.formats.registry import formats_for
from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.config import is_name_file

NO_LABELS = (
    "No labels were found. If you label images by moving them into class folders,"
    " keep the others in a folder called unlabelled/."
)


def read_labels(source: Source, settings: Settings) -> tuple[str, Labels]:
    """Return the name of the dataset's format, and its labels.

    Formats are tried in their order of precedence. One is present if it labels an image.

    Raises:
        InputError: Two formats of equal precedence are present, or none is and labels are needed.
    """
    faults: list[Finding] = []
    allowed = formats_for(settings.format, settings.task)
    for _, formats in groupby(allowed, key=lambda format: format.precedence):
        # If there are label files that cannot be read, the folders are not classes.
        results = {
            format.name: format.read(source, settings)
            for format in formats
            if not (faults and format.name == "folders")
        }
        if name := _present_format(results, source):
            labels = results[name]
            for mask_files in mask_sets(source).values():
                labels.not_images |= set(mask_files) - labels.annotations.keys()
            return name, labels
        faults += [fault for labels in results.values() for fault in labels.lint]
    has_names = settings.task == "boxes" or any(map(is_name_file, source.sizes))
    starts_from_names = settings.verb == "mend" and has_names and settings.task != "masks"
    if (settings.verb in ("select", "check") or starts_from_names) and not faults:
        return "none", _unlabelled_pool(settings)
    raise _no_labels_error(source, settings, faults)


def _present_format(results: dict[str, Labels], source: Source) -> str | None:
    """Return the one format that labels an image. One with boxes wins over one with empty files."""
    present = [name for name, labels in results.items() if labels.annotations]
    with_boxes = [
        name
        for name in present
        if any(annotation.boxes for annotation in results[name].annotations.values())
    ]
    present = with_boxes or present
    if len(present) > 1:
        raise InputError(
            f"{source.store.address} holds {' and '.join(present)} labels; choose with --format"
        )
    return present[0] if present else None


def _unlabelled_pool(settings: Settings) -> Labels:
    if settings.task in ("auto", "classes"):
        return Labels(task="classes", columns=[Column(COLUMN)], notes=[NO_LABELS])
    return Labels(task=settings.task, notes=[NO_LABELS])


def _no_labels_error(source: Source, settings: Settings, faults: list[Finding]) -> InputError:
    # A file that was refused explains more than a label whose image is absent.
    fault = min(faults, key=lambda fault: fault.kind == "orphan_label", default=None)
    cause = ""
    if fault:
        place = f"{fault.file} {fault.where}".rstrip()
        cause = f" ({place}: {fault.detail})"
    asked = "".join(f"{word} " for word in (settings.format, settings.task) if word != "auto")
    return InputError(
        f"found no {asked}labels for the {len(source.images)} images"
        f" in {source.store.address}{cause}"
    )
