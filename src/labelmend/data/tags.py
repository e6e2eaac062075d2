"""Edit the cell that holds an image's class, or its tags."""

import unicodedata
from collections.abc import Iterable

from labelmend.core.dataset import Head


def composed(name: str) -> str:
    """Return a name in the Unicode form in which `é` is one character, however it was stored."""
    return unicodedata.normalize("NFC", name)


def edit_cell(cell: Iterable[str], proposals: Iterable[tuple[Head, str]]) -> list[str]:
    """Return the names in a cell after some heads of its column got new labels.

    A class replaces the cell. A tag is added or removed, and the other tags keep their order.

    Args:
        cell: The class or the tags that the cell holds. It is empty for an unlabelled image.
        proposals: Heads of that one column, each with one of its classes.

    Returns:
        The new names. If no tag is left, that is the column's word for "no tag". If the column
        has no such word the list is empty, which a label file would read as unlabelled.

    Example:
        >>> fog = Head(name="fog", column="tags", classes=["no fog", "fog"], tag="fog")
        >>> edit_cell(["rain"], [(fog, "fog")])
        ['rain', 'fog']
    """
    names = list(dict.fromkeys(cell))
    for head, label in proposals:
        if not head.tag:
            names = [label]
            continue
        if label != head.tag:
            names = [name for name in names if composed(name) != composed(head.tag)]
        elif composed(head.tag) not in map(composed, names):
            names.append(head.tag)
        names = [name for name in names if name != head.nothing]
        if not names and head.nothing:
            names = [head.nothing]
    return names
