"""The splits and the groups that a dataset's tables state, whatever format its labels are in."""

from dataclasses import dataclass, field

from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.reader import by_column, entries
from labelmend.data.formats.table.sheet import key


@dataclass
class Metadata:
    """The dictionaries are keyed by image."""

    split_names: dict[str, list[str]] = field(default_factory=dict)
    """The filled cells of its split columns."""
    tables: dict[str, list[str]] = field(default_factory=dict)
    """The tables that have a row for it."""
    groups: dict[str, str] = field(default_factory=dict)
    group_heading: str = ""


def read_metadata(source: Source, labels: Labels, settings: Settings) -> Metadata:
    rows, metadata = entries(source, Labels(not_images=labels.not_images)), Metadata()
    headings, values = by_column(rows)
    group = columns.group_column(values, settings)
    split_columns = columns.split_columns(values)
    labelling = {key(column.name) for column in labels.columns}
    split_columns = [name for name in split_columns if name not in labelling]
    if group in labelling and not settings.group:
        group = ""
    metadata.group_heading = headings[group] if group else ""
    for sheet, row, image in rows:
        metadata.tables.setdefault(image, []).append(sheet.file)
        for name in (name for name in (*split_columns, group) if name and name in sheet.keys):
            if not (cell := sheet.cell(row, name)) or cell in columns.MISSING:
                continue
            if name == group:
                metadata.groups[image] = cell
            else:
                metadata.split_names.setdefault(image, []).append(cell)
    return metadata
