"""The verbs that take a ranking to a labelling tool."""

from typing import TYPE_CHECKING, Unpack

from labelmend.api.keywords import Address, ExportKeywords, PushKiliKeywords
from labelmend.core.options import Tool
from labelmend.core.settings import ExportSettings, KiliSettings

if TYPE_CHECKING:
    from labelmend.review.kili import PushResult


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
