"""Recognise a dataset's format from its files, and read its labels."""

from collections.abc import Iterable
from itertools import groupby

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.folders.reader import COLUMN
from labelmend.data.formats.labels import Column, Labels
from labelmend.data.formats.masks.sets import mask_sets
from labelmend.data.formats.passed_over import Suspect, find_suspects
from labelmend.data.formats.registry import NO_FORMAT, formats_for
from labelmend.data.formats.source import Source, is_preview, stem
from labelmend.data.formats.yolo.config import is_name_file

NO_LABELS = (
    "No labels were found. If you label images by moving them into class folders, make at least"
    " two, and keep the others in a folder called unlabelled/."
)
CAUSES_SHOWN = 4


def read_labels(source: Source, settings: Settings) -> tuple[str, Labels]:
    """Return the name of the dataset's format, and its labels.

    Formats are tried in their order of precedence. One is present if it labels an image.

    Raises:
        InputError: Two formats of equal precedence are present, or none is although labels are
            needed or some files look like labels.
    """
    absent = Labels()  # It gathers what the readers that found no labels have to say.
    allowed = formats_for(settings.format, settings.task)
    for _, formats in groupby(allowed, key=lambda format: format.precedence):
        # If there are label files that cannot be read, the folders are not classes.
        results = {
            format.name: format.read(source, settings)
            for format in formats
            if not (absent.lint and format.name == "folders")
        }
        if name := _present_format(results, source):
            if name == "folders" and settings.format == settings.task == "auto":
                _require_no_shapes(source, absent)
            _set_aside_other_images(source, name, results[name])
            return name, results[name]
        for labels in results.values():
            absent.lint += labels.lint
            absent.passed_over |= labels.passed_over

    understood = {*absent.passed_over, *(finding.file for finding in absent.lint)}
    suspects = find_suspects(source, understood) if settings.format != NO_FORMAT else []
    has_names = settings.task == "boxes" or any(map(is_name_file, source.sizes))
    starts_from_names = settings.verb == "mend" and has_names and settings.task != "masks"
    can_do_without = settings.verb in ("select", "check") or starts_from_names
    if can_do_without and not (absent.lint or suspects):
        return NO_FORMAT, _unlabelled_pool(settings, absent)
    message = _no_labels_message(source, settings, absent, suspects)
    if can_do_without:
        message += f"; if the images have no labels yet, give --format {NO_FORMAT}"
    raise InputError(message)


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


def _require_no_shapes(source: Source, absent: Labels) -> None:
    """Raise InputError if files beside the folders seem to hold the true labels."""
    if shapes := [one for one in find_suspects(source, absent.passed_over) if one.has_shapes]:
        raise InputError(
            f"{source.store.address} seems to hold boxes or polygons ({_listed(map(str, shapes))});"
            " convert them, or give --format folders if the images' folders are their classes"
        )


def _set_aside_other_images(source: Source, format: str, labels: Labels) -> None:
    """Mark the masks, and the previews of labelled images, as image files that are no samples."""
    if format != "masks":
        for mask_files in mask_sets(source).values():
            labels.not_images |= mask_files.keys() - labels.annotations.keys()
    labelled = {stem(image) for image in labels.annotations if not is_preview(image)}
    for image in source.images:
        if image not in labels.annotations and is_preview(image) and stem(image) in labelled:
            labels.not_images.add(image)


def _unlabelled_pool(settings: Settings, absent: Labels) -> Labels:
    notes = [NO_LABELS]
    if causes := _listed(f"{file}: {cause}" for file, cause in absent.passed_over.items()):
        notes.append(f"Passed over: {causes}.")
    if settings.task in ("auto", "classes"):
        return Labels(task="classes", columns=[Column(COLUMN)], notes=notes)
    return Labels(task=settings.task, notes=notes)


def _no_labels_message(
    source: Source, settings: Settings, absent: Labels, suspects: list[Suspect]
) -> str:
    """Say which files look like labels, and why each was passed over."""
    causes: dict[str, str] = {}
    # A file that was refused explains more than a label whose image is absent.
    for fault in sorted(absent.lint, key=lambda fault: fault.kind == "orphan_label"):
        causes.setdefault(fault.file, f"{f'{fault.file} {fault.where}'.rstrip()}: {fault.detail}")
    others = (f"{file}: {cause}" for file, cause in absent.passed_over.items())
    listed = _listed([*causes.values(), *map(str, suspects), *others])
    asked = "".join(f"{word} " for word in (settings.format, settings.task) if word != "auto")
    message = (
        f"found no {asked}labels for the {len(source.images)} images in {source.store.address}"
    )
    return f"{message} ({listed})" if listed else message


def _listed(causes: Iterable[str]) -> str:
    listed = list(causes)
    more = [f"and {len(listed) - CAUSES_SHOWN} more"] if len(listed) > CAUSES_SHOWN else []
    return "; ".join([*listed[:CAUSES_SHOWN], *more])
