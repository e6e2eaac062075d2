"""The command line: options in, a few lines and an exit status out."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from labelmend import api
from labelmend.errors import LabelmendError
from labelmend.settings import FOLDS, ExtraColumns, FormatName, ScoreName, TaskName

if TYPE_CHECKING:
    from labelmend.report.summary import Summary

app = typer.Typer(
    help="Find the wrong labels in an image dataset.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def audit(
    data: Annotated[str, Argument(help="The dataset: a folder or an s3:// address.")],
    out: Annotated[str, Option(help="Where results go: a folder or an s3:// address.")],
    task: Annotated[TaskName, Option(help="What the labels are.")] = "auto",
    format: Annotated[FormatName, Option(help="How the labels are stored.")] = "auto",
    extra_columns: Annotated[
        ExtraColumns, Option(help="What YOLO rows of more than five values hold.")
    ] = "auto",
    score: Annotated[
        ScoreName, Option(help="Rank by the likeliest error (tide) or by per-image mAP.")
    ] = "tide",
    folds: Annotated[int, Option(help="Folds of the cross-validation.")] = FOLDS,
    group: Annotated[
        str, Option(help="A regular expression; paths with the same match share a fold.")
    ] = "",
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    cache: Annotated[
        str, Option(help="Where features are kept. Default: LABELMEND_CACHE or the user cache.")
    ] = "",
    endpoint: Annotated[
        str, Option(help="The URL of the S3 server. Default: AWS_ENDPOINT_URL or Amazon S3.")
    ] = "",
) -> None:
    """Rank images by how likely their boxes are wrong."""
    _tell(api.audit(**locals()))


@app.command()
def demo(
    out: Annotated[str, Option(help="Where the dataset and its audit go.")] = "demo",
    seed: Annotated[int, Option(help="Another seed draws another dataset.")] = 0,
) -> None:
    """Draw a small dataset with planted errors, and audit it."""
    _tell(api.demo(out, seed=seed))
    print(f"Planted errors, to compare with: {out.rstrip('/')}/planted.csv")


def _tell(summary: "Summary") -> None:
    if summary.too_weak:
        print(f"The model is too weak to judge this dataset. {summary.too_weak}")
    counts = summary.counts
    print(
        f"{counts.images} images, {counts.labels} labels. Images flagged: {counts.flagged_images}."
        f" Errors expected in all: {summary.estimated_errors}. Lint findings: {counts.lint}."
    )
    for note in summary.notes:
        print(note)
    print(f"Report: {summary.settings.out.rstrip('/')}/report.html")


def main() -> None:
    try:
        app(prog_name="labelmend")
    except (LabelmendError, OSError) as error:
        print("labelmend:", *str(error).split(), file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
