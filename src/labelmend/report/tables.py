"""The CSV files, safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from labelmend.dataset import Dataset, Finding, Sample, Xyxy
from labelmend.verdict import Verdict

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
FINDING_COLUMNS = (
    *("image", "kind", "score", "file", "where"),
    *("given_label", "given_x1", "given_y1", "given_x2", "given_y2"),
    *("proposed_label", "proposed_x1", "proposed_y1", "proposed_x2", "proposed_y2"),
    "detail",
)


def _guarded(cell: str, prefix: str) -> str:
    return prefix + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def _path(path: str) -> str:
    """Still names the same file, so tables join."""
    return _guarded(path, "./")


def _text(text: str) -> str:
    return _guarded(text, "'")


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows([header, *rows])
    return file.getvalue()


def ranking_csv(verdict: Verdict) -> str:
    remaining = verdict.errors_below()[1:]
    rows = (
        (rank, _path(entry.image), f"{entry.score:.6f}", _text(entry.reason), f"{left:.2f}")
        for rank, (entry, left) in enumerate(zip(verdict.ranking, remaining, strict=True), 1)
    )
    return _csv(("rank", "image", "score", "reason", "errors_below"), rows)


def _pixels(xyxy: Xyxy | None, sample: Sample | None) -> list[str]:
    if not (xyxy and sample):
        return [""] * 4
    scale = (sample.width, sample.height) * 2
    return [f"{value * size:.1f}" for value, size in zip(xyxy, scale, strict=True)]


def findings_csv(dataset: Dataset, verdict: Verdict) -> str:
    samples = {sample.image: sample for sample in dataset.samples}

    def row(finding: Finding) -> list[str]:
        sample = samples.get(finding.image)
        return [
            *(_path(finding.image), finding.kind, f"{finding.score:.6f}"),
            *(_path(finding.file), finding.where),
            *(_text(finding.given_label), *_pixels(finding.given_xyxy, sample)),
            *(_text(finding.proposed_label), *_pixels(finding.proposed_xyxy, sample)),
            _text(finding.detail),
        ]

    return _csv(FINDING_COLUMNS, map(row, verdict.likely_errors() + dataset.lint))
