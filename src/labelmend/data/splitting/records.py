"""Pass the records of images that change their split to the files of the new one."""

import posixpath
from collections import defaultdict
from collections.abc import Container
from typing import Any

from labelmend.core.dataset import Split
from labelmend.data.formats.source import stem
from labelmend.data.splitting.listings import Listing, Move
from labelmend.data.splitting.naming import SplitNames, with_word

TRAINVAL = "trainval"
"""VOC's name for the list of the training and the validation images together."""


def move_records(
    listings: dict[str, Listing],
    moves: dict[str, Move],
    left_out: Container[str],
    names: SplitNames,
) -> set[str]:
    """Bring every record up to date, and return the files that have changed.

    Args:
        listings: Each listing by its file. Those that a split still lacks are added.
        moves: What becomes of each image.
        left_out: The images whose records are removed.
        names: The dataset's names for its splits.
    """
    # For each file, the file from which it has the records of each of its images.
    origins = defaultdict[str, dict[str, str]](dict)
    origins |= {file: {image: file for image, _ in one.records} for file, one in listings.items()}
    changed, removed = set[str](), defaultdict[str, list[Any]](list)
    for file, listing in list(listings.items()):
        named = None if listing.states_splits else names.split_of_listing(file)
        targets_of = {
            split: _targets(file, named, split, names, listings) if named else {file}
            for split in {move.new_split for move in moves.values()}
        }
        for image, record in listing.records:
            if image in left_out:
                removed[file].append(record)
            if not (move := moves.get(image)):
                continue
            targets = targets_of[move.new_split]
            if move.changes_anything:
                listing.follow(record, move)
                # An image may have several records, but a file takes them from one other only.
                for target in (
                    t for t in targets - {file} if origins[t].setdefault(image, file) == file
                ):
                    if target not in listings:
                        listings[target] = listing.emptied(target)
                    listings[target].add(record, listing)
                changed |= {file, *targets}
            # This also takes a held-out image off a training list that has it too.
            if file not in targets and any(image in origins[target] for target in targets):
                removed[file].append(record)
    for file, records in removed.items():
        listings[file].remove(records)
    return changed | removed.keys()


def _targets(
    file: str, named: Split, split: Split, names: SplitNames, listings: Container[str]
) -> set[str]:
    """Return the files that hold a split's records, where this file holds those of `named`."""
    folder, name = posixpath.split(file)
    targets = {names.listing_for(file, named, split)}
    if TRAINVAL in stem(file) and split == "val":
        has_parts = posixpath.join(folder, with_word(name, named, "train")) in listings
        return {file} if has_parts else targets
    both = posixpath.join(folder, with_word(name, named, TRAINVAL))
    if named == "test" != split and both != file and both in listings:
        targets.add(both)
    return targets
