"""Read the splits and the groups that a dataset's tables state, whatever its label format."""

from dataclasses import dataclass, field

from labelmend.core.settings import Settings
from labelmend.data.formats.image_rows import image_rows
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.sheet import column_key
from labelmend.data.formats.source import Source
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.reader import by_column


@dataclass
class Metadata:
    """What the tables say about images, apart from labels. The dictionaries are keyed by image."""

    split_names: dict[str, list[str]] = field(default_factory=dict)
    """The names that the split columns give the image."""
    tables: dict[str, list[str]] = field(default_factory=dict)
    """The tables that have a row for the image."""
    groups: dict[str, str] = field(default_factory=dict)
    group_heading: str = ""
    """The column that the groups come from."""
    by_column: dict[str, dict[str, str]] = field(default_factory=dict)
    """The annotator, and the cells that hold no label, by column and then by image."""


def read_metadata(source: Source, labels: Labels, settings: Settings) -> Metadata:
    """Read the columns of every table, except those that `labels` came from."""
    rows = image_rows(source, Labels(not_images=labels.not_images))
    headings, values = by_column(rows)
    label_columns = {column_key(column.name) for column in labels.columns}
    split_columns = [name for name in columns.split_columns(values) if name not in label_columns]
    group_column = columns.group_column(values, settings)
    if group_column in label_columns and not settings.group:
        group_column = ""

    metadata = Metadata(group_heading=headings[group_column] if group_column else "")
    if annotators := {i: a.annotator for i, a in labels.annotations.items() if a.annotator}:
        metadata.by_column["annotator"] = annotators
    # The cells of a table of boxes are about objects, which an image may have several of.
    box_files = {one.file for one in labels.annotations.values() if labels.task == "boxes"}
    for sheet, row, image in rows:
        for name in sheet.keys if sheet.file not in box_files else ():
            if name and name not in label_columns and name != sheet.image_key:
                cell = sheet.cell(row, name)
                if cell and cell not in columns.MISSING:
                    metadata.by_column.setdefault(headings[name], {})[image] = cell
        if sheet.file not in metadata.tables.setdefault(image, []):
            metadata.tables[image].append(sheet.file)
        for name in filter(None, (*split_columns, group_column)):
            cell = sheet.cell(row, name) if name in sheet.keys else ""
            if not cell or cell in columns.MISSING:
                continue
            if name == group_column:
                metadata.groups[image] = cell
            else:
                metadata.split_names.setdefault(image, []).append(columns.split_name(name, cell))
    return metadata
