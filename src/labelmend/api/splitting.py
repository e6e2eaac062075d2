"""The verb that divides a dataset into training, validation and test images."""

from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import Address, SplitKeywords

if TYPE_CHECKING:
    from labelmend.report.split_summary import SplitSummary


def split(data: Address, out: Address, **options: Unpack[SplitKeywords]) -> "SplitSummary":
    """Write a copy of a dataset with stratified splits that do not leak, in its own format.

    If the dataset has splits already, only the images that leak between them are moved.

    Args:
        data: The dataset: a folder, a zip or an `s3://` address. It is only read.
        out: Where `dataset/`, `splits.csv` and `summary.json` are written.
        **options: The options of `labelmend split`, such as `val`, `test` or `group`.

    Returns:
        The number of images of each class in each split, and how many were moved or left out.

    Raises:
        InputError: The dataset, an address or an option cannot be used.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> labelmend.split("my-dataset", out="split", val=0.2, test=0).images_per_split
    """
    from labelmend.report.split_summary import SplitSettings
    from labelmend.steps.split import split

    return split(SplitSettings.parse(data=data, out=out, **options))
