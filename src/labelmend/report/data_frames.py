"""A run's tables as pandas frames, for notebooks. Only this needs pandas."""

import io
from typing import TYPE_CHECKING, Any

from labelmend.core.errors import InputError
from labelmend.storage.stores import open_store

if TYPE_CHECKING:
    from pandas import DataFrame

Rows = list[dict[str, Any]]
TEXT_COLUMNS = ("image", "closest", "file", "head", "label", "given_label", "proposed_label")
"""These stay text, even where the classes are called 1 and 2."""


def data_frame(name: str, summary_tables: dict[str, Rows], out: str, endpoint: str) -> DataFrame:
    """Return one of the summary's tables, or else the CSV file of that name in `out`."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise InputError("tables need pandas; install it with pip install pandas") from error
    if name in summary_tables:
        return pandas.DataFrame(summary_tables[name])
    results = open_store(out, endpoint)
    if not results.exists(file := f"{name}.csv"):
        files = (file for file in results.sizes() if file.endswith(".csv") and "/" not in file)
        names = [*summary_tables, *sorted(file.removesuffix(".csv") for file in files)]
        raise InputError(f"there is no table {name}; choose from {', '.join(names)}")
    content, as_text = io.BytesIO(results.read(file)), dict.fromkeys(TEXT_COLUMNS, str)
    # A class may be called NA or None, so only an empty cell is a missing value.
    return pandas.read_csv(content, dtype=as_text, keep_default_na=False, na_values=[""])


def class_count_rows(classes: dict[str, dict[str, int]]) -> Rows:
    """Return a row for each class, with its number of images in each split."""
    zeros = dict.fromkeys((split for counts in classes.values() for split in counts), 0)
    return [{"name": name, **zeros, **counts} for name, counts in classes.items()]
