"""Read the `changes.csv` that `mend` leaves inside a mended dataset."""

import csv
import io

from labelmend.core.errors import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source

CHANGES = "changes.csv"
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
