"""The `changes.csv` within a dataset, which tells what labels a model made."""

import csv
import io

from labelmend.core.errors import InputError
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source

CHANGES = "changes.csv"
ACCEPTED = "accepted in review"
"""A change whose detail begins so is a person's."""
Row = dict[str, str]


def earlier_changes(source: Source) -> list[Row]:
    """Raises InputError for a file of that name which is not, or is no longer, as mend wrote it."""
    if CHANGES not in source.sizes:
        return []
    try:
        table = csv.DictReader(io.StringIO(source.text(CHANGES), newline=""), restval="")
        if not {"image", "kind", "confidence"} <= set(table.fieldnames or ()):
            raise MalformedError("its first line lacks the columns image,kind,confidence")
        return [{k: v for k, v in row.items() if k} for row in table if row["image"]]
    except (MalformedError, csv.Error) as error:
        raise InputError(
            f"mend keeps its record in the dataset's {CHANGES}, but {error}; restore or rename it"
        ) from error


def model_labelled(source: Source, labels: Labels) -> set[str]:
    try:
        rows = (r for r in earlier_changes(source) if not r.get("detail", "").startswith(ACCEPTED))
        return {row["image"].removeprefix("./") for row in rows}
    except InputError as error:  # only mend, which adds to the file, has to refuse it
        labels.report("unreadable_changes", CHANGES, str(error))
        return set()
