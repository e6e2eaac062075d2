"""Read the `changes.csv` inside a mended dataset, which says which labels a model made."""

import csv
import io

from labelmend.core.errors import InputError
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source

CHANGES = "changes.csv"
ACCEPTED = "accepted in review"
"""The start of the detail of a change that a person accepted."""
Row = dict[str, str]


def earlier_changes(source: Source) -> list[Row]:
    """Return the rows of the dataset's `changes.csv`, or no rows if it has no such file.

    Raises:
        InputError: The file is not in the form that `mend` writes.
    """
    if CHANGES not in source.sizes:
        return []
    try:
        table = csv.DictReader(io.StringIO(source.text(CHANGES), newline=""), restval="")
        if not {"image", "kind", "confidence"} <= set(table.fieldnames or ()):
            raise MalformedError("its first line lacks the columns image,kind,confidence")
        rows = (row for row in table if row["image"])
        return [{column: cell for column, cell in row.items() if column} for row in rows]
    except (MalformedError, csv.Error) as error:
        raise InputError(
            f"mend keeps its record in the dataset's {CHANGES}, but {error}; restore or rename it"
        ) from error


def model_labelled(source: Source, labels: Labels) -> set[str]:
    """Return the images whose labels an earlier `mend` changed without a person's review.

    A file that cannot be read becomes lint in `labels`. Only `mend` has to stop on such a file,
    because it adds rows to it.
    """
    try:
        rows = earlier_changes(source)
    except InputError as error:
        labels.report("unreadable_changes", CHANGES, str(error))
        return set()
    unreviewed = (row for row in rows if not row.get("detail", "").startswith(ACCEPTED))
    return {row["image"].removeprefix("./") for row in unreviewed}
