"""The command line: options in, a few lines and an exit status out."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from labelmend import api
from labelmend.errors import LabelmendError
from labelmend.settings import CONFIDENCE, MIN_CONFIDENCE, HeldOut, Settings

if TYPE_CHECKING:
    from labelmend.report.summary import Summary

app = typer.Typer(
    help="Find and mend the wrong labels in an image dataset.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Data = Annotated[str, Argument(help="The dataset: a folder or an s3:// address.")]
Out = Annotated[str, Option(help="Where results go: a folder or an s3:// address.")]
Command = Callable[..., None]


def _help(option: str) -> Any:
    return Option(help=Settings.model_fields[option].description)


def _with_options(command: Command) -> Command:
    """Show typer the options that audit and mend share, in place of `**options`."""
    signature = inspect.signature(command)
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=Settings.model_fields[name].default,
            annotation=Annotated[Settings.model_fields[name].annotation, _help(name)],
        )
        for name in api.Options.__annotations__
    ]
    *own, _ = signature.parameters.values()
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return command


@app.command()
@_with_options
def audit(data: Data, out: Out, **options: Any) -> None:
    """Rank images by how likely their boxes are wrong."""
    _tell(api.audit(data, out, **options))


@app.command()
@_with_options
def mend(
    data: Data,
    out: Out,
    confidence: Annotated[float, _help("confidence")] = CONFIDENCE,
    held_out: Annotated[HeldOut, _help("held_out")] = "keep",
    **options: Any,
) -> None:
    """Audit, write a corrected and pseudo-labelled copy of the dataset, and retrain on it."""
    _tell(api.mend(data, out, confidence=confidence, held_out=held_out, **options))


@app.command()
def predict(
    model: Annotated[str, Argument(help="The model/ folder that mend wrote.")],
    images: Annotated[str, Argument(help="A folder or an s3:// address with images.")],
    out: Out,
    min_confidence: Annotated[
        float, Option(help="Boxes of less confidence are left out.")
    ] = MIN_CONFIDENCE,
    endpoint: Annotated[str, _help("endpoint")] = "",
) -> None:
    """Find the objects in new images."""
    summary = api.predict(model, images, out, min_confidence=min_confidence, endpoint=endpoint)
    print(f"{summary.images} images, {sum(summary.detections.values())} boxes.")
    if summary.unreadable_images:
        print(f"Unreadable images, listed in summary.json: {len(summary.unreadable_images)}.")
    print(f"Predictions: {out.rstrip('/')}/predictions.csv")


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
    counts, out = summary.counts, summary.settings.out.rstrip("/")
    print(
        f"{counts.images} images, {counts.labels} labels. Images flagged: {counts.flagged_images}."
        f" Errors expected in all: {summary.estimated_errors}. Lint findings: {counts.lint}."
    )
    for note in summary.notes:
        print(note)
    if mended := summary.mended:
        print(
            f"Images corrected: {mended.changed_images}."
            f" Pseudo-labelled: {mended.pseudo_labelled_images}."
            f" Left for review: {mended.images_to_review}."
        )
        for compared in mended.comparisons:
            print(
                f"mAP50 on {compared.split}: {compared.given['map50']:.3f} trained on the given"
                f" labels, {compared.mended['map50']:.3f} on the mended."
            )
        print(f"Dataset: {out}/dataset\nModel: {out}/model")
    print(f"Report: {out}/report.html")


def main() -> None:
    try:
        app(prog_name="labelmend")
    except (LabelmendError, OSError) as error:
        print("labelmend:", *str(error).split(), file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
