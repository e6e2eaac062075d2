"""Lay a dataset's files out so that they state its new splits, in the way usual for its format.

An image takes on whatever marks the images of its new split: their folders, their lists and label
files, and their cells in a split column. A dataset with no such marks first gets those of a
training split.
"""

import posixpath
from itertools import chain, count

from labelmend.core.dataset import Dataset, Split
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.duplicates import SPLIT_ORDER
from labelmend.data.formats.detect import read_labels
from labelmend.data.formats.folders.reader import UNLABELLED
from labelmend.data.formats.sheet import column_key
from labelmend.data.formats.source import Source, stem, suffix
from labelmend.data.formats.table.columns import SPLIT, split_columns
from labelmend.data.formats.table.reader import by_column
from labelmend.data.rewrite import Rewritten
from labelmend.data.splitting.assignment import Assignment
from labelmend.data.splitting.inventory import take_inventory
from labelmend.data.splitting.listings import Listing, Move, Table, TextList
from labelmend.data.splitting.naming import SplitNames
from labelmend.data.splitting.records import TRAINVAL, move_records

TABLES_BESIDE_IMAGES = ("metadata", "_classes")
"""Hugging Face and Roboflow expect a table of this name in the folder of each split."""


class Layout:
    """Works out the files of a dataset's copy. Nothing is written.

    Attributes:
        changes: The files that are new, changed or moved.
        removed: The files that the copy goes without.
        moves: What becomes of each image that the copy keeps.
    """

    def __init__(
        self, source: Source, dataset: Dataset, assignment: Assignment, settings: Settings
    ) -> None:
        self.source, self.dataset, self.assignment = source, dataset, assignment
        _, self._labels = read_labels(source, settings)
        inventory = take_inventory(source, self._labels, dataset.format, settings.masks)
        self.companions = inventory.companions
        self.listings = {listing.file: listing for listing in inventory.listings}
        opened = set(self.listings)
        self.names = SplitNames(source.sizes, self.listings, dataset.classes)
        self.changes = Rewritten()
        self.removed: set[str] = set()
        self._taken = set(map(_identity, source.sizes))
        self.moves: dict[str, Move] = {}
        self._edited: set[str] = set()
        self._wrapped_folder: str | None = None
        """The folder within which a folder is made for each split, if any is."""

        self._old_splits = {sample.image: sample.split for sample in dataset.samples}
        if not assignment.is_repair:
            self._mark_as_training()
        self._find_split_columns()
        self._move_files()
        self._edited |= move_records(self.listings, self.moves, assignment.left_out, self.names)
        if in_the_way := sorted(f for f in self._edited - opened if source.sizes.get(f)):
            raise InputError(f"{in_the_way[0]} has the name of a file that split makes; rename it")
        self.changes.files |= {file: self.listings[file].content() for file in self._edited}

    def _files_of(self, image: str) -> list[str]:
        return [image, *sorted(self.companions.get(image, ()))]

    def _mark_as_training(self) -> None:
        """Name the folders, lists or label files for training, where the dataset does not yet."""
        format, listings = self.dataset.format, list(self.listings.values())
        # An image that cannot be read has no sample, but it must not stay outside every split.
        images = [image for image in self.source.images if image not in self._labels.not_images]
        self._old_splits = dict.fromkeys(images, "train")
        label_files = {annotation.file for annotation in self._labels.annotations.values()}
        lists = [listing for listing in listings if isinstance(listing, TextList)]
        if format == "voc" or (format == "masks" and any("JPEGImages/" in i for i in images)):
            if all(TRAINVAL in stem(listing.file) for listing in lists):
                self._add_voc_list(images, label_files)
        elif label_files.isdisjoint(self.listings) and not lists:
            self._wrap(images, [])
        unmarked = [one for one in listings if not self.names.split_of_listing(one.file)]
        tables = [one for one in unmarked if isinstance(one, Table) and one.file in label_files]
        if any(stem(table.file) in TABLES_BESIDE_IMAGES for table in tables):
            self._wrap(images, tables)
            return
        for listing in unmarked:
            if isinstance(listing, Table) and listing not in tables:
                continue  # It holds only metadata.
            if isinstance(listing, Table) and listing.has_csv_header:
                if not any(map(SPLIT.fullmatch, listing.sheet.keys)):
                    listing.add_column("split", "train")
                    self._edited.add(listing.file)
            else:
                folder, name = posixpath.split(listing.file)
                self._rename(listing, posixpath.join(folder, name.replace(".", "_train.", 1)))

    def _wrap(self, images: list[str], tables: list[Table]) -> None:
        """Choose where the splits get their folders, and put the tables into that for training."""
        files = [file for i in images if self._needs_folder(i) for file in self._files_of(i)]
        if not (files := files + [table.file for table in tables]):
            return
        self._wrapped_folder = posixpath.commonpath(list(map(posixpath.dirname, files)))
        for table in tables:
            table.follows_images = True
            self._rename(table, self._moved(table.file, table.file, "train", "train"))
        self.names = SplitNames(
            [*self.source.sizes, *self.listings], self.listings, self.dataset.classes
        )

    def _needs_folder(self, image: str) -> bool:
        in_pool = any(name.lower().strip("_") in UNLABELLED for name in image.split("/")[:-1])
        in_pool |= self.dataset.format == "folders" and image not in self._labels.annotations
        return not (in_pool or self.names.folder_of(image, "train"))

    def _add_voc_list(self, images: list[str], label_files: set[str]) -> None:
        """List the labelled images in `ImageSets`, unless folders tell the splits."""
        images = [image for image in images if image in self._labels.annotations]
        if not any(map(self._needs_folder, images)):
            return
        root = posixpath.commonpath([posixpath.dirname(file) for file in (*images, *label_files)])
        task = "Segmentation" if self.dataset.task == "masks" else "Main"
        file = posixpath.join(root, "ImageSets", task, "train.txt")
        prefix = posixpath.join(posixpath.commonpath(list(map(posixpath.dirname, images))), "")
        lines = [(image, posixpath.splitext(image.removeprefix(prefix))[0]) for image in images]
        self.listings[file] = TextList(file, lines)
        self._edited.add(file)

    def _rename(self, listing: Listing, file: str) -> None:
        self.removed.add(listing.file)
        del self.listings[listing.file]
        listing.file = file
        self.listings[listing.file] = listing
        self._edited.add(listing.file)

    def _find_split_columns(self) -> None:
        """Tell each table what its split columns hold for each split."""
        label_columns = {column_key(column) for column in self.dataset.columns}
        for table in self.listings.values():
            if not isinstance(table, Table):
                continue
            sheet = table.sheet
            _, values = by_column([(sheet, row, image) for image, row in table.records])
            columns = [name for name in split_columns(values) if name not in label_columns]
            if not self.assignment.is_repair:  # No row shows how a flag says "val".
                columns = list(filter(SPLIT.fullmatch, columns))
            cells = {split: dict.fromkeys(columns, str(split)) for split in SPLIT_ORDER}
            for image, row in table.records:
                if split := self._old_splits.get(image):
                    cells[split] = {column: sheet.cell(row, column) for column in columns}
            if columns:
                table.state_splits(cells)

    def _move_files(self) -> None:
        """Give each image and its companions their new paths."""
        images = (sample.image for sample in self.dataset.samples)
        new_splits = self._old_splits | dict(zip(images, self.assignment.splits, strict=True))
        for image, old in self._old_splits.items():
            files, new = self._files_of(image), new_splits[image]
            if image in self.assignment.left_out:
                self.removed.update(files)
                continue
            paths = {file: self._moved(file, image, old, new) for file in files}
            if self.assignment.is_repair and paths[image] != image:
                paths = self._with_free_name(image, paths)
            self.changes.moved |= {file: path for file, path in paths.items() if path != file}
            self.moves[image] = Move(image, paths[image], old, new)

    def _with_free_name(self, image: str, paths: dict[str, str]) -> dict[str, str]:
        """Add a number such as `-2` to the paths, if the new split has files of those names."""
        endings = chain([""], (f"-{number}" for number in count(2)))
        options = ({f: _with_ending(p, image, end) for f, p in paths.items()} for end in endings)
        free = next(one for one in options if self._taken.isdisjoint(map(_identity, one.values())))
        self._taken.update(map(_identity, free.values()))
        old_name, new_name = (posixpath.basename(path).encode() for path in (image, free[image]))
        for file in paths:
            if old_name != new_name and suffix(file) in (".xml", ".json"):  # These name the image.
                self.changes.files[file] = self.source.read(file).replace(old_name, new_name)
        return free

    def _moved(self, file: str, image: str, old: Split, new: Split) -> str:
        if self._wrapped_folder is None or not self._needs_folder(image):
            return self.names.moved(file, old, new)
        prefix = posixpath.join(self._wrapped_folder, "")
        return f"{prefix}{new}/{file.removeprefix(prefix)}"


def _identity(path: str) -> str:
    """Return what two files must not share: they would then share a label file, or be one file."""
    return posixpath.splitext(path)[0].casefold()


def _with_ending(path: str, image: str, ending: str) -> str:
    """Return the path of an image or of its companion, with an ending after the image's stem."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.replace(stem(image), stem(image) + ending, 1))
