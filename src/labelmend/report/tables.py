"""The CSV files, safe to open in a spreadsheet."""

from collections.abc import Iterable, Iterator

from labelmend.core.csv_cells import box_cells, path_cell, text_cell, to_csv
from labelmend.core.dataset import Answer, Dataset, Finding
from labelmend.core.results import Verdict
from labelmend.tasks.labels import labels_for

FINDING_COLUMNS = (
    *("image", "kind", "score", "file", "where"),
    *("given_label", "given_x1", "given_y1", "given_x2", "given_y2"),
    *("proposed_label", "proposed_x1", "proposed_y1", "proposed_x2", "proposed_y2"),
    *("detail", "head"),
)


def ranking_csv(verdict: Verdict) -> str:
    remaining = verdict.errors_below()[1:]
    rows = (
        (rank, path_cell(entry.image), f"{entry.score:.6f}", text_cell(entry.reason), f"{left:.2f}")
        for rank, (entry, left) in enumerate(zip(verdict.ranking, remaining, strict=True), 1)
    )
    return to_csv(("rank", "image", "score", "reason", "errors_below"), rows)


def picks_csv(picks: Iterable[tuple[str, str]]) -> str:
    rows = ((rank, path_cell(image), reason) for rank, (image, reason) in enumerate(picks, 1))
    return to_csv(("rank", "image", "reason"), rows)


def cells_csv(columns: list[str], cells: dict[str, dict[str, str]]) -> str:
    rows = (
        [path_cell(i), *(text_cell(own.get(c, "")) for c in columns)] for i, own in cells.items()
    )
    return to_csv(["image", *map(text_cell, columns)], rows if columns else ())


def _rows(dataset: Dataset, findings: list[Finding], figure: str = "score") -> Iterator[list[str]]:
    samples = {sample.image: sample for sample in dataset.samples}
    for finding in findings:
        sample = samples.get(finding.image)
        yield [
            *(path_cell(finding.image), finding.kind, f"{getattr(finding, figure):.6f}"),
            *(path_cell(finding.file), finding.where),
            *(text_cell(finding.given_label), *box_cells(finding.given_xyxy, sample)),
            *(text_cell(finding.proposed_label), *box_cells(finding.proposed_xyxy, sample)),
            *(text_cell(finding.detail), text_cell(finding.head)),
        ]


def findings_csv(dataset: Dataset, findings: list[Finding]) -> str:
    return to_csv(FINDING_COLUMNS, _rows(dataset, findings))


def changes_csv(
    dataset: Dataset,
    changes: list[Finding],
    earlier: list[dict[str, str]],
    moved: dict[str, str] | None = None,
) -> str:
    """Earlier rows come first, with any columns that the user added to them."""
    own = ["confidence" if column == "score" else column for column in FINDING_COLUMNS]
    rows = earlier + [
        dict(zip(own, row, strict=True)) for row in _rows(dataset, changes, "certainty")
    ]
    for row in rows:
        if moved and (place := moved.get(row["image"].removeprefix("./"))):
            row["image"] = path_cell(place)
    header = list(dict.fromkeys([*own, *(column for row in earlier[:1] for column in row)]))
    return to_csv(header, ([row.get(column, "") for column in header] for row in rows))


def prediction_folders(images: Dataset, names: list[str]) -> list[str]:
    return labels_for(images).prediction_folders(names)


def prediction_files(images: Dataset, answers: dict[str, Answer]) -> dict[str, bytes]:
    return labels_for(images).prediction_files(answers)
