"""Recognise a dataset's format from its files, and read its labels."""

from collections.abc import Callable
from functools import partial

from labelmend.core.dataset import Finding
from labelmend.core.errors import InputError
from labelmend.core.settings import FORMATS, Settings
from labelmend.data.formats.coco import reader as coco
from labelmend.data.formats.folders import reader as folders
from labelmend.data.formats.masks import reader as masks
from labelmend.data.formats.source import Column, Labels, Source
from labelmend.data.formats.table import reader as table
from labelmend.data.formats.tools import reader as tools
from labelmend.data.formats.voc import reader as voc
from labelmend.data.formats.yolo import reader as yolo

READERS: dict[str, Callable[[Source, Settings], Labels]] = {
    "yolo": yolo.read,
    "coco": coco.read,
    "voc": voc.read,
    "csv": table.read,
    "masks": masks.read,
    "folders": folders.read,
    **{tool: partial(tools.read, tool) for tool in tools.TOOLS},
}
PRECEDENCE = (("yolo", "coco", "voc"), tuple(tools.TOOLS), ("csv",), ("masks",), ("folders",))
"""Boxes often come with a table of other facts, and any images may lie in folders."""
NO_LABELS = "No labels were found. Beside class folders, the other images belong in unlabelled/."


def read_labels(source: Source, settings: Settings) -> tuple[str, Labels]:
    """The format's name and the labels. A format is present when it labels at least one image."""
    allowed = [name for name in FORMATS[settings.task] if settings.format in ("auto", name)]
    faults: list[Finding] = []
    for rivals in PRECEDENCE:
        if faults and rivals == ("folders",):  # labels that cannot be read are no class folders
            break
        read = {name: READERS[name](source, settings) for name in rivals if name in allowed}
        if present := [name for name in read if read[name].annotations]:
            boxed = [n for n in present if any(a.boxes for a in read[n].annotations.values())]
            if len(present := boxed or present) > 1:
                held = " and ".join(present)
                raise InputError(
                    f"{source.store.address} holds {held} labels; choose with --format"
                )
            for pictures in masks.mask_sets(source).values():
                read[present[0]].not_images |= {*pictures} - {*read[present[0]].annotations}
            return present[0], read[present[0]]
        faults += [fault for labels in read.values() for fault in labels.lint]
    if settings.verb in ("select", "check") and not faults:  # a pool that nobody has begun to label
        columns = [Column(folders.COLUMN)] * (settings.task in ("auto", "classes"))
        return "none", Labels(
            columns=columns, of_pixels=settings.task == "masks", notes=[NO_LABELS]
        )
    # Every reader of JSON reports a broken file, and each orphan says less than a refusal.
    fault = min(faults, key=lambda fault: fault.kind == "orphan_label", default=None)
    cause = f" ({fault.file}: {fault.detail})" if fault else ""
    asked = "".join(f"{own} " for own in (settings.format, settings.task) if own != "auto")
    raise InputError(
        f"found no {asked}labels for the {len(source.images)} images"
        f" in {source.store.address}{cause}"
    )
