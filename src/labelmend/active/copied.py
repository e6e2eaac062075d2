"""Tell the auto-labels that were copied into a dataset from the labels that people gave."""

from collections import Counter, defaultdict

LEAST_FOR_A_SWAP = 5
"""A class counts as swapped for another if this many of its auto-labels, and half, say so."""

Names = frozenset[str]


def copied_auto_labels(
    cells: dict[str, str], given: dict[str, list[str]], class_names: set[str], separator: str
) -> set[str]:
    """Return the images whose label is an auto-label, under its own name or a new one.

    Any other label on an auto-labelled image is a person's correction.

    Args:
        cells: The label of each labelled image that no round asked for.
        given: The auto-labels that each such image was given, whether or not it has a label.
        class_names: Every cell that the column holds.
        separator: What separates tags in a cell. It is empty for one class to an image.
    """

    def names(cell: str) -> Names:
        # `auto_labels.csv` puts an apostrophe before a name that a spreadsheet would evaluate.
        parts = cell.split(separator) if separator else [cell]
        return frozenset(part.removeprefix("'").strip() for part in parts)

    in_use = {name for cell in class_names for name in names(cell)}
    images_of: defaultdict[str, list[str]] = defaultdict(list)
    for key, labels in given.items():
        for label in labels:
            images_of[label].append(key)

    copied = set()
    for label, images in images_of.items():
        current = {key: names(cells[key]) for key in images if key in cells}
        spellings = {names(label)}
        for commonest, count in Counter(current.values()).most_common(1):
            if not names(label) <= in_use or count >= max(LEAST_FOR_A_SWAP, len(images) / 2):
                spellings.add(commonest)
        copied |= {key for key, spelling in current.items() if spelling in spellings}
    return copied
