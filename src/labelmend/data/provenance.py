"""Tell which of a dataset's labels a model made, and which a person accepted."""

from labelmend.core.errors import InputError
from labelmend.data.formats.changes_file import CHANGES, earlier_changes
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source

ACCEPTED = "accepted in review"
"""The start of the detail of a change that a person accepted."""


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
