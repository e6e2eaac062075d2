"""Recognise a dataset's format from its files, and read its labels."""

from labelmend.errors import InputError
from labelmend.formats import coco, voc, yolo
from labelmend.formats.source import Labels, Source
from labelmend.settings import Settings

READERS = {"yolo": yolo.read, "coco": coco.read, "voc": voc.read}


def read_labels(source: Source, settings: Settings) -> tuple[str, Labels]:
    """The format's name and the labels. A format is present when it labels at least one image."""
    names = list(READERS) if settings.format == "auto" else [settings.format]
    read = {name: READERS[name](source, settings) for name in names}
    present = [name for name in names if read[name].annotations]
    if len(present) > 1:
        present = [
            n for n in present if any(a.boxes for a in read[n].annotations.values())
        ] or present
    if len(present) > 1:
        raise InputError(
            f"{source.store.address} holds {' and '.join(present)} labels; choose with --format"
        )
    if not present:
        faults = [fault for labels in read.values() for fault in labels.lint]
        cause = f" ({faults[0].file}: {faults[0].detail})" if faults else ""
        raise InputError(
            f"found no {' or '.join(names)} labels for the {len(source.images)} images"
            f" in {source.store.address}{cause}"
        )
    return present[0], read[present[0]]
