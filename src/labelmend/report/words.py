"""A summary in sentences: for the terminal, the report, and a run's page in Kubeflow."""

import re
from typing import TYPE_CHECKING

from labelmend.report.history import Since
from labelmend.report.summary import LEAST_JUDGED_SHARE, PredictionSummary, Summary

if TYPE_CHECKING:
    from labelmend.report.check import CheckSummary
    from labelmend.report.selection import SelectionSummary

    AnySummary = Summary | PredictionSummary | SelectionSummary

FIGURES = {
    "map50": "mAP50",
    "map50_95": "mAP50\N{EN DASH}95",
    "ap50": "AP50",
    "ap50_95": "AP50\N{EN DASH}95",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "recall": "recall",
    "auc": "AUC",
    "miou": "mIoU",
    "iou": "IoU",
}
"""Those that readers are shown, by their names in `summary.json`."""
MAX_CLASSES = 200
MAX_NAME = 100
"""Together these keep the Markdown below the 400,000 characters that Kubeflow shows."""


def sentences(summary: "Summary | SelectionSummary | CheckSummary") -> list[str]:
    if not isinstance(summary, Summary):
        return summary.sentences()
    counts = summary.counts
    said = [
        summary.too_weak and f"The model is too weak to judge this dataset. {summary.too_weak}",
        f"{counts.images} images, {counts.labels} labels. Images flagged: {counts.flagged_images}."
        f" Errors expected in all: {summary.estimated_errors}. Lint findings: {counts.lint}.",
        _wrong_share(summary),
        *remarks(summary),
    ]
    if mended := summary.mended:
        said.append(
            f"Images corrected: {mended.changed_images}."
            f" Pseudo-labelled: {mended.pseudo_labelled_images}."
            f" Left for review: {mended.images_to_review}."
        )
        for compared in mended.comparisons:
            figure = next(iter(compared.given))
            said.append(
                f"On {compared.split}, {FIGURES[figure]} is {compared.given[figure]:.3f} trained on"
                f" the given labels, and {compared.mended[figure]:.3f} on the mended."
            )
    return [sentence for sentence in said if sentence]


def _wrong_share(summary: Summary) -> str:
    if summary.too_weak or summary.judged_share < LEAST_JUDGED_SHARE:
        return "The share of wrong labels cannot be estimated, as too few of them can be judged."
    return f"Estimated share of wrong labels: {summary.wrong_share:.1%}."


def remarks(summary: Summary) -> list[str]:
    since = summary.since_last_run
    return summary.notes + ([_since(since, summary.estimated_errors)] if since else [])


def _since(since: Since, errors: float) -> str:
    kinds = ("added", "removed", "replaced", "relabelled", "newly_flagged", "no_longer_flagged")
    counts = [f"{n} {kind.replace('_', ' ')}" for kind in kinds if (n := getattr(since, kind))]
    options = ", ".join(since.changed_options)
    return (
        f"Since the run of {since.finished:%Y-%m-%d %H:%M} UTC, "
        + (f"images: {', '.join(counts)}." if counts else "no image, label or flag has changed.")
        + f" Errors expected: {since.estimated_errors} then, {errors} now."
        + (options and f" Options that differ: {options}.")
    )


def metrics(summary: "AnySummary") -> dict[str, float]:
    if isinstance(summary, PredictionSummary):
        return {"images": summary.images, "unreadable_images": len(summary.unreadable_images)}
    if not isinstance(summary, Summary):
        return {name: value for name, value in summary.figures().items() if value is not None}
    figures = summary.quality | summary.model_dump(include={"estimated_errors", "wrong_share"})
    figures |= summary.counts.model_dump(include={"images", "labels", "flagged_images", "lint"})
    if mended := summary.mended:
        figures |= mended.model_dump(exclude={"changes", "comparisons"})
        for compared in mended.comparisons:
            figures |= {f"{compared.split}_{k}": v for k, v in compared.mended.items()}
    return {name: round(value, 6) for name, value in figures.items() if value is not None}


def markdown(summary: "AnySummary") -> str:
    if isinstance(summary, PredictionSummary):
        said = [f"Images: {summary.images}. Unreadable: {len(summary.unreadable_images)}."]
        tables = [_table("class", "found", summary.detections)]
    elif not isinstance(summary, Summary):
        said, tables = summary.sentences(), []
    else:
        said = [f"The gate fails: {summary.gate}."] * bool(summary.gate) + sentences(summary)
        tables = [_table("kind", "findings", summary.counts.findings)]
    said += [f"Results: {summary.settings.out}"]
    return "\n\n".join([f"## {_text(summary.settings.data)}", *map(_text, said), *tables]) + "\n"


def _table(of: str, counting: str, counts: dict[str, int]) -> str:
    most = sorted(counts.items(), key=lambda pair: -pair[1])[:MAX_CLASSES]
    rows = [f"| {_text(name[:MAX_NAME])} | {count} |" for name, count in most]
    return "\n".join([f"| {of} | {counting} |", "|---|---|", *rows]) if rows else ""


def _text(text: str) -> str:
    """No markup, and on one line. A colon before slashes would make a link."""
    return re.sub(r"[\\`*_{}\[\]<>#!|~&]|:(?=//)", r"\\\g<0>", " ".join(text.split()))
