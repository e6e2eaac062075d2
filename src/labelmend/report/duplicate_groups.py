"""The groups of duplicates, as `duplicates.csv` and as the report's gallery."""

from typing import NamedTuple

from labelmend.core.csv_cells import path_cell, to_csv
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.parallel import prefetch
from labelmend.data.groups import duplicate_keys, numbered, originals, shared_keys
from labelmend.data.images import ImageLoader
from labelmend.report.cards import TILE_SIDE, thumbnail
from labelmend.storage.base import Store

DUPLICATES = "duplicates.csv"
MAX_GROUPS_SHOWN = 30
MAX_TILES_PER_GROUP = 6


class Duplicate(NamedTuple):
    """An image that has a copy, a near-duplicate or a neighbouring frame."""

    sample: Sample
    group: int
    similarity: float | None
    """How alike it is to `closest`. It is None if only their names relate them."""
    closest: Sample


class DuplicateGallery(NamedTuple):
    """The first images of a group, each with its thumbnail in base64."""

    members: list[Duplicate]
    tiles: list[tuple[Duplicate, str]]


def duplicate_groups(dataset: Dataset) -> list[list[Duplicate]]:
    """Return the groups of duplicates. Those across splits come first, and then the largest."""
    samples = dataset.samples
    closest: dict[int, tuple[float | None, int]] = {}
    for first, second, distance in sorted(dataset.similar_pairs, key=lambda pair: pair[2]):
        closest.setdefault(first, (1 / (1 + distance), second))
        closest.setdefault(second, (1 / (1 + distance), first))
    for first, *others in shared_keys(originals(samples)):
        for row in (first, *others):
            closest.setdefault(row, (None, others[0] if row == first else first))
    numbers = numbered(duplicate_keys(dataset))
    groups = [
        [
            Duplicate(samples[row], numbers[row], closest[row][0], samples[closest[row][1]])
            for row in rows
        ]
        for rows in shared_keys(numbers)
    ]
    return sorted(groups, key=lambda group: (not crosses_splits(group), -len(group)))


def crosses_splits(group: list[Duplicate]) -> bool:
    """Return whether a group has images in several splits."""
    return len({member.sample.split for member in group}) > 1


def duplicates_csv(groups: list[list[Duplicate]]) -> str:
    """Return `duplicates.csv`, which has a row for each image of each group."""
    rows = (
        (
            *(path_cell(sample.image), number, "" if similarity is None else f"{similarity:.4f}"),
            *(path_cell(closest.image), sample.split),
        )
        for group in groups
        for sample, number, similarity, closest in group
    )
    return to_csv(("image", "group", "similarity", "closest", "split"), rows)


def duplicates_sentences(images: int, groups: int) -> list[str]:
    """Return what a summary says of the duplicates, which is nothing if there are none."""
    if not groups:
        return []
    return [f"Images with a duplicate or a neighbouring frame: {images}. Groups of them: {groups}."]


def duplicate_galleries(
    groups: list[list[Duplicate]], image_loader: ImageLoader, cache: Store
) -> list[DuplicateGallery]:
    """Return what the report shows of the first groups."""

    def gallery(group: list[Duplicate]) -> DuplicateGallery:
        # The first image of each split is shown, however many the other splits have.
        first_of_split = {member.sample.split: member for member in reversed(group)}
        shown = sorted(group, key=lambda member: member is not first_of_split[member.sample.split])
        tiles = [
            (member, thumbnail(member.sample, image_loader, cache, TILE_SIDE))
            for member in shown[:MAX_TILES_PER_GROUP]
        ]
        return DuplicateGallery(group, tiles)

    return list(prefetch(gallery, groups[:MAX_GROUPS_SHOWN]))
