"""The command line: options in, a few lines and an exit status out."""

import gc
import io
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from labelmend.api import labels, models, splitting
from labelmend.api import review as reviewing
from labelmend.api.cache import cache as inspect_cache
from labelmend.cli import cluster
from labelmend.cli.options import described, with_options
from labelmend.core.errors import InputError, exit_on_error
from labelmend.core.options import ModelFormat, Tool

if TYPE_CHECKING:
    from labelmend.report.apply_summary import ApplySummary
    from labelmend.report.check_summary import CheckSummary
    from labelmend.report.selection_summary import SelectionSummary
    from labelmend.report.split_summary import SplitSummary
    from labelmend.report.summary import Summary

    RunSummary = Summary | SelectionSummary | CheckSummary | ApplySummary | SplitSummary

app = typer.Typer(
    help="Find and mend the wrong labels in an image dataset.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
push = typer.Typer(help="Send a ranking to a labelling tool's queue.", no_args_is_help=True)
app.add_typer(push, name="push")
Results = Annotated[str, Argument(help="The results of audit, mend or select.")]
Data = Annotated[str, Argument(help="The dataset: a folder, a zip or an s3:// address.")]
Model = Annotated[str, Argument(help="The model/ folder that mend or select wrote.")]
Out = Annotated[str, Option(help="Where results go: a folder or an s3:// address.")]
MoreDecisions = Annotated[list[str] | None, Argument(hidden=True, metavar="")]
"""An option takes one value, so the files after the first arrive as arguments."""


@app.command()
@with_options("check")
def check(data: Data, out: Out, **options: Any) -> None:
    """Find all that needs no model: corrupt files, malformed labels, duplicates and leaks."""
    _run_and_print(lambda: labels.check(data, out, **options))


@app.command()
@with_options("split")
def split(data: Data, out: Out, **options: Any) -> None:
    """Write a copy with stratified splits that do not leak, or repair the splits that it has."""
    _run_and_print(lambda: splitting.split(data, out, **options))


@app.command()
@with_options("audit")
def audit(data: Data, out: Out, **options: Any) -> None:
    """Rank images by how likely their labels are wrong."""
    _run_and_print(lambda: labels.audit(data, out, **options))


@app.command()
@with_options("mend")
def mend(data: Data, out: Out, **options: Any) -> None:
    """Audit, write a corrected and pseudo-labelled copy of the dataset, and retrain on it."""
    _run_and_print(lambda: labels.mend(data, out, **options))


@app.command()
@with_options("select")
def select(
    data: Data, out: Out, budget: Annotated[int, described("budget")], **options: Any
) -> None:
    """Choose what to label next, and auto-label what can be within an error bound."""
    _run_and_print(lambda: labels.select(data, out, budget=budget, **options))


@app.command()
@with_options("predict")
def predict(
    model: Model,
    images: Annotated[str, Argument(help="An image, or a folder, zip or s3:// address of them.")],
    out: Out,
    **options: Any,
) -> None:
    """Label new images with a model that mend saved."""
    summary = labels.predict(model, images, out, **options)
    print(f"{summary.images} images, {sum(summary.detections.values())} labels.")
    if summary.unreadable_images:
        print(f"Unreadable images, listed in summary.json: {len(summary.unreadable_images)}.")
    print(f"Predictions: {out.rstrip('/')}/predictions.csv")


@app.command()
@with_options("export-model")
def export_model(
    model: Model,
    out: Out,
    to: Annotated[ModelFormat, Option(help="The format.")] = "onnx",
    **options: Any,
) -> None:
    """Write a saved model as one file that runs on ONNX Runtime alone, with an example."""
    print(*models.export_model(model, out, to=to, **options), sep="\n")


@app.command()
@with_options("review")
def review(results: Results, **options: Any) -> None:
    """Review every ranked image in a browser. Each decision is saved beside the results."""
    print(*reviewing.review(results, **options).sentences(), sep="\n")


@app.command()
@with_options("apply")
def apply(data: Data, out: Out, more: MoreDecisions = None, **options: Any) -> None:
    """Write the reviewed copy of the dataset from people's decisions alone, with no model."""
    if more and not options["decisions"]:
        raise InputError(f"{more[0]} needs --decisions or --from before it")
    options["decisions"] = [*options["decisions"], *(more or ())]
    _run_and_print(lambda: reviewing.apply(data, out, **options))


@app.command()
@with_options("export")
def export(
    results: Results, to: Annotated[Tool, Option(help="The tool.")], out: Out, **options: Any
) -> None:
    """Write a ranking or a selection for a labelling tool, with proposals as pre-annotations."""
    print(*reviewing.export(results, out, to=to, **options), sep="\n")


@push.command()
@with_options("push kili")
def kili(
    results: Results, project: Annotated[str, Option(help="The project's id.")], **options: Any
) -> None:
    """Set the priority of each asset. The API key is read from KILI_API_KEY."""
    print(
        *reviewing.push_kili(results, project=project, **options).sentences(options["dry_run"]),
        sep="\n",
    )


@app.command()
@with_options("cache")
def cache(**options: Any) -> None:
    """Tell what the cache holds, and prune it if asked."""
    print(*inspect_cache(**options).sentences(), sep="\n")


@app.command()
def demo(
    out: Annotated[str, Option(help="Where the dataset and its audit go.")] = "demo",
    seed: Annotated[int, Option(help="Another seed draws another dataset.")] = 0,
) -> None:
    """Draw a small dataset with planted errors, and audit it."""
    _run_and_print(lambda: labels.demo(out, seed=seed))
    print(f"Planted errors, to compare with: {out.rstrip('/')}/planted.csv")


def _run_and_print(run: Callable[[], RunSummary]) -> None:
    """Run a verb and print its summary, also if it then fails its gate."""
    from labelmend.report.summary import GateError

    def print_summary(summary: RunSummary) -> None:
        places = (f"{name}: {address}" for name, address in summary.addresses().items())
        print(*summary.sentences(), *places, sep="\n")

    try:
        print_summary(run())
    except GateError as error:
        if error.summary:
            print_summary(error.summary)
        raise


app.command()(cluster.submit)
app.command()(cluster.doctor)


def main() -> None:
    gc.set_threshold(100_000)  # imports and large datasets make many objects, and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a class name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_error():
        app(prog_name="labelmend")
