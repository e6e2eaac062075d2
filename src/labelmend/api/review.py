"""The verbs that take a ranking to people, and their decisions to the dataset."""

from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import (
    Address,
    ApplyKeywords,
    ExportKeywords,
    PushKiliKeywords,
    ReviewKeywords,
)
from labelmend.core.options import Tool
from labelmend.core.settings import ExportSettings, KiliSettings

# Python binds a subpackage to its parent's attribute when it first imports it. Importing this one
# here, before `labelmend.review` is bound to the function below, keeps that name the function's.
from labelmend.review.settings import ApplySettings, ReviewSettings

if TYPE_CHECKING:
    from labelmend.report.apply_summary import ApplySummary
    from labelmend.review.kili import PushResult
    from labelmend.review.session import Progress


def review(results: Address, **options: Unpack[ReviewKeywords]) -> "Progress":
    """Serve the review of a ranking or a selection, until the process is interrupted.

    The address to open is printed. Each decision is saved in `decisions/` beside the results.

    Args:
        results: The `out` of `audit`, `mend` or `select`.
        **options: The options of `labelmend review`, such as `port`.

    Returns:
        How many images have been reviewed, and an interval for the wrong ones that remain.

    Raises:
        InputError: The results are incomplete, the dataset has changed, or the port is in use.
        LabelmendError: The review failed for another cause, which the message names.

    Example:
        >>> labelmend.review("audit", port=9000).reviewed
    """
    from labelmend.server.serving import serve

    return serve(ReviewSettings.parse(results=results, **options))


def apply(data: Address, out: Address, **options: Unpack[ApplyKeywords]) -> "ApplySummary":
    """Write the reviewed copy of a dataset from people's decisions alone, with no model.

    Args:
        data: The dataset: a folder, a zip or an `s3://` address. It is only read.
        out: Where `dataset/`, `changes.csv`, `review.csv` and `summary.json` are written.
        **options: Either `decisions`, or `from_` with a labelling tool's export of some images.
            The others say how to read the dataset, as for `check`.

    Returns:
        The number of changes of each kind, of conflicts, and of images that are left for review.

    Raises:
        InputError: The dataset, the decisions, the export or an option cannot be used.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> labelmend.apply("my-dataset", out="reviewed", decisions=["ann.json", "bo.json"]).changes
        >>> labelmend.apply("my-dataset", out="reviewed", from_="export.json").changed_images
    """
    from labelmend.steps.apply import apply

    return apply(ApplySettings.parse(data=data, out=out, **options))


def export(
    results: Address, out: Address, *, to: Tool, **options: Unpack[ExportKeywords]
) -> list[str]:
    """Write a ranking or a selection in the form that a labelling tool imports.

    Args:
        results: The `out` of `audit`, `mend` or `select`.
        out: Where the tool's files are written.
        to: The labelling tool.
        **options: The options of `labelmend export`, such as `top`.

    Returns:
        The addresses of the files that were written.

    Raises:
        InputError: The results are incomplete, or the dataset has changed since the run.
        LabelmendError: The run failed for another cause, which the message names.

    Example:
        >>> labelmend.export("audit", out="queue", to="label-studio", top=200)
    """
    from labelmend.review.export import export

    return export(ExportSettings.parse(results=results, out=out, to=to, **options))


def push_kili(
    results: Address, *, project: str, **options: Unpack[PushKiliKeywords]
) -> "PushResult":
    """Set the priority of a Kili project's assets from a ranking.

    The API key is read from the environment variable KILI_API_KEY.

    Args:
        results: The `out` of `audit`, `mend` or `select`.
        project: The id of the Kili project.
        **options: The options of `labelmend push kili`, such as `top` or `dry_run`.

    Returns:
        The priority of each image, and the images that Kili declined or does not know.

    Raises:
        InputError: The results, an option or the key cannot be used.
        LabelmendError: Kili cannot be reached, refuses the key, or fails a write.

    Example:
        >>> labelmend.push_kili("audit", project="PROJECT_ID", top=500, dry_run=True).priorities
    """
    from labelmend.review.kili import push

    return push(KiliSettings.parse(results=results, project=project, **options))
