"""Match the rows of a dataset's tables to its images."""

from collections.abc import Collection

from labelmend.data.formats.csv_sheet import open_csv
from labelmend.data.formats.json_sheet import open_json_lines
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.sheet import Row, Sheet
from labelmend.data.formats.source import Source, stem, suffix

IGNORED_TABLES = ("changes", "auto_labels", "sample_submission")
"""These hold what models made, or the placeholder answers of a competition."""
CSV, JSON_LINES = (".csv", ".tsv"), (".jsonl",)
ImageRow = tuple[Sheet, Row, str]
"""A table, one of its rows, and the image that the row names."""


def image_rows(
    source: Source, labels: Labels, extensions: Collection[str] = (*CSV, *JSON_LINES)
) -> list[ImageRow]:
    """Return every row that names an image, and report the others to `labels`."""
    rows = []
    for file in source.with_suffix(*extensions):
        open_sheet = open_csv if suffix(file) in CSV else open_json_lines
        try:
            sheet = None if stem(file).lower() in IGNORED_TABLES else open_sheet(source, file)
            if not source.sizes[file] or (sheet and not sheet.rows):
                labels.passed_over[file] = "it has no rows"
            elif sheet:
                rows += _match_images(sheet, source, labels)
        except MalformedError as error:
            labels.report("malformed_label", file, str(error))
    return rows


def _match_images(sheet: Sheet, source: Source, labels: Labels) -> list[ImageRow]:
    keys = [name for name in sheet.keys if name]
    if len(set(keys)) < len(keys):
        raise MalformedError(f"two columns are called {max(keys, key=keys.count)}")
    for where, cause in sheet.faults:
        labels.report("malformed_label", sheet.file, cause, where)
    rows = []
    for row, name in sheet.named_rows():
        name = sheet.padded_name(row).rstrip() if source.has_padded_names else name
        matches = [i for i in source.images_named(name, sheet.file) if i not in labels.not_images]
        if image := labels.image_for(name or "an empty cell", matches, sheet.file, row.where):
            rows.append((sheet, row, image))
    return rows
