"""Tell what a change does to a box, and apply changes to an image's boxes."""

from collections.abc import Sequence

from labelmend.core.dataset import Box, Finding, Xyxy

Ring = list[tuple[float, float]]
"""The corners of a polygon, in fractions of the image."""


class OutlineChange(Finding):
    """A change that also gives its object new polygons. Only people make those."""

    outline: list[Ring]


def outline_of(change: Finding) -> list[Ring]:
    """Return the polygons that the change gives its object, if it gives any."""
    return change.outline if isinstance(change, OutlineChange) else []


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
    changed = {change.where for change in changes}
    edited: list[tuple[Box, Finding | None]]
    edited = [(box, None) for box in boxes if box.where not in changed]
    for change in changes:
        if change.proposed_xyxy:
            label = classes.index(change.proposed_label)
            edited.append((Box(label=label, xyxy=change.proposed_xyxy), change))
    return edited
