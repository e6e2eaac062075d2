"""Tell what a change does to a box, and apply changes to an image's boxes."""

from collections.abc import Sequence

from labelmend.core.dataset import Box, Finding, Ring, Xyxy
from labelmend.core.polygons import outline_iou, pack, unpack

BAD_OUTLINE = "bad_outline"
"""The kind of a change that redraws an object's outline, and keeps its class."""
SAME_OUTLINE_IOU = 0.95
"""Outlines that overlap more than this differ only in how they were stored."""


def has_outline(box: Box, rings: list[Ring]) -> bool:
    """Return whether a label has this outline already."""
    return (
        bool(box.outline and rings) and outline_iou(unpack(box.outline), rings) > SAME_OUTLINE_IOU
    )


def outline_of(change: Finding) -> list[Ring]:
    """Return the polygons that the change gives its object, if it gives any."""
    return change.proposed_outline


def added_box(change: Finding) -> Xyxy | None:
    """Return the box that the change adds, if it adds one."""
    return None if change.given_xyxy else change.proposed_xyxy


def moved_box(change: Finding) -> Xyxy | None:
    """Return where the change moves a box, if it moves one."""
    moves = change.given_xyxy and change.proposed_xyxy != change.given_xyxy
    return change.proposed_xyxy if moves else None


def deletes_box(change: Finding) -> bool:
    """Return whether the change removes a box."""
    return bool(change.given_xyxy) and not change.proposed_xyxy


def renames_box(change: Finding) -> bool:
    """Return whether the change gives a box another class. It may move the box too."""
    keeps = bool(change.given_xyxy and change.proposed_xyxy)
    return keeps and change.proposed_label != change.given_label


def edit_boxes(
    boxes: Sequence[Box], changes: Sequence[Finding], classes: Sequence[str]
) -> list[tuple[Box, Finding | None]]:
    """Return an image's boxes after its changes.

    Args:
        boxes: The boxes as given.
        changes: Each adds a box, or alters or deletes the one that its `where` names.
        classes: The dataset's class names.

    Returns:
        The untouched boxes, each with None, and then the proposed boxes, each with its change.
    """
    changed, by_place = {change.where for change in changes}, {box.where: box for box in boxes}
    edited: list[tuple[Box, Finding | None]]
    edited = [(box, None) for box in boxes if box.where not in changed]
    for change in changes:
        if change.proposed_xyxy:
            box = Box(label=classes.index(change.proposed_label), xyxy=change.proposed_xyxy)
            if change.proposed_outline:
                box.outline = pack(change.proposed_outline)
            elif change.given_xyxy and not moved_box(change) and change.where in by_place:
                box = by_place[change.where].model_copy(update={"label": box.label, "where": ""})
            edited.append((box, change))
    return edited
