"""The text of the CSV files, with every cell safe to open in a spreadsheet."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from labelmend.core.csv_cells import box_cells, path_cell, text_cell, to_csv
from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.results import AuditResult, ImageScore
from labelmend.data.folds import Folds
from labelmend.data.formats.coco.segmentation import segmentation_fields

RANKING_COLUMNS = (
    *("rank", "image", "score", "reason", "errors_below"),
    *("kind", "given_label", "proposed_label", "split", "fold", "group"),
)
FINDING_COLUMNS = (
    *("image", "kind", "score", "file", "where"),
    *("given_label", "given_x1", "given_y1", "given_x2", "given_y2"),
    *("proposed_label", "proposed_x1", "proposed_y1", "proposed_x2", "proposed_y2"),
    *("detail", "head", "proposed_outline"),
)
CHANGE_COLUMNS = tuple("confidence" if name == "score" else name for name in FINDING_COLUMNS)


def ranking_csv(result: AuditResult, dataset: Dataset, folds: Folds | None = None) -> str:
    """Return `ranking.csv`, which has one row for each image, worst first."""
    row_of = {sample.image: row for row, sample in enumerate(dataset.samples)}
    outliers = {finding.image: finding for finding in result.outliers}

    def cells(rank: int, entry: ImageScore, errors_below: float) -> list[object]:
        row = row_of[entry.image]
        sample, finding = (
            dataset.samples[row],
            next(iter(entry.findings), outliers.get(entry.image)),
        )
        kind, given, proposed = "", "", ""
        if finding:
            kind, given, proposed = finding.kind, finding.given_label, finding.proposed_label
        if len(dataset.heads) == 1 and sample.labels:
            given = dataset.heads[0].classes[sample.labels[0]]
        return [
            *(rank, path_cell(entry.image), f"{entry.score:.6f}", text_cell(entry.reason)),
            *(f"{errors_below:.2f}", kind, text_cell(given), text_cell(proposed), sample.split),
            *((folds.fold[row] + 1, folds.group[row]) if folds else ("", "")),
        ]

    return to_csv(RANKING_COLUMNS, map(cells, count(1), result.ranking, result.errors_below()[1:]))


def picks_csv(picks: Iterable[tuple[str, str]]) -> str:
    """Return a ranked list of images to label, given each image's path and the reason for it."""
    rows = (
        (rank, path_cell(image), text_cell(reason)) for rank, (image, reason) in enumerate(picks, 1)
    )
    return to_csv(("rank", "image", "reason"), rows)


def cells_csv(columns: list[str], cells: dict[str, dict[str, str]]) -> str:
    """Return a table of class labels, given the cells by image and then by column."""
    rows = (
        [path_cell(image), *(text_cell(row.get(column, "")) for column in columns)]
        for image, row in cells.items()
    )
    return to_csv(["image", *map(text_cell, columns)], rows if columns else ())


def findings_csv(dataset: Dataset, findings: list[Finding]) -> str:
    """Return `findings.csv` or `review.csv`, with the findings in the order given."""
    return to_csv(FINDING_COLUMNS, _finding_rows(dataset, findings, lambda finding: finding.score))


def changes_csv(
    dataset: Dataset,
    changes: list[Finding],
    earlier_rows: list[dict[str, str]],
    moved: dict[str, str] | None = None,
) -> str:
    """Return `changes.csv`.

    Args:
        dataset: The dataset before the changes.
        changes: The changes of this run.
        earlier_rows: The rows that earlier runs wrote. They come first, and keep any columns that
            the user has added.
        moved: The new path of each image that this run moves to another folder.
    """
    new_rows = _finding_rows(dataset, changes, lambda change: change.certainty)
    rows = earlier_rows + [dict(zip(CHANGE_COLUMNS, row, strict=True)) for row in new_rows]
    for row in rows:
        if moved and (new_path := moved.get(row["image"].removeprefix("./"))):
            row["image"] = path_cell(new_path)
    earlier_columns = list(earlier_rows[0]) if earlier_rows else []
    header = list(dict.fromkeys([*CHANGE_COLUMNS, *earlier_columns]))
    return to_csv(header, ([row.get(column, "") for column in header] for row in rows))


def _outline_cell(finding: Finding, sample: Sample | None) -> str:
    """Return the proposed polygons in pixels, as COCO writes them, or "" if there are none."""
    if not (sample and finding.proposed_outline):
        return ""
    fields = segmentation_fields(finding.proposed_outline, sample.width, sample.height)
    return json.dumps(fields["segmentation"], separators=(",", ":"))


def _finding_rows(
    dataset: Dataset, findings: list[Finding], probability_of: Callable[[Finding], float]
) -> Iterator[list[str]]:
    samples = {sample.image: sample for sample in dataset.samples}
    for finding in findings:
        sample = samples.get(finding.image)
        yield [
            *(path_cell(finding.image), finding.kind, f"{probability_of(finding):.6f}"),
            *(path_cell(finding.file), finding.where),
            *(text_cell(finding.given_label), *box_cells(finding.given_xyxy, sample)),
            *(text_cell(finding.proposed_label), *box_cells(finding.proposed_xyxy, sample)),
            *(text_cell(finding.detail), text_cell(finding.head)),
            _outline_cell(finding, sample),
        ]
