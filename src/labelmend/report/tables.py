"""The CSV files, safe to open in a spreadsheet."""

import base64
import csv
import io
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from labelmend.core.dataset import Answer, Dataset, Finding, Found, Sample, Xyxy, cell_of
from labelmend.core.errors import InputError
from labelmend.core.results import Verdict

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
FINDING_COLUMNS = (
    *("image", "kind", "score", "file", "where"),
    *("given_label", "given_x1", "given_y1", "given_x2", "given_y2"),
    *("proposed_label", "proposed_x1", "proposed_y1", "proposed_x2", "proposed_y2"),
    *("detail", "head"),
)


def _guarded(cell: str, prefix: str) -> str:
    return prefix + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def _path(path: str) -> str:
    """Still names the same file, so tables join."""
    return _guarded(path, "./")


def _text(text: str) -> str:
    return text if text[1:].isdecimal() and text[0] == "-" else _guarded(text, "'")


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


def picks_csv(picks: Iterable[tuple[str, str]]) -> str:
    rows = ((rank, _path(image), reason) for rank, (image, reason) in enumerate(picks, 1))
    return _csv(("rank", "image", "reason"), rows)


def cells_csv(columns: list[str], cells: dict[str, dict[str, str]]) -> str:
    rows = ([_path(i), *(_text(own.get(c, "")) for c in columns)] for i, own in cells.items())
    return _csv(["image", *map(_text, columns)], rows if columns else ())


def _pixels(xyxy: Xyxy | None, sample: Sample | None) -> list[str]:
    return [f"{value:.1f}" for value in sample.in_pixels(xyxy)] if xyxy and sample else [""] * 4


def _rows(dataset: Dataset, findings: list[Finding], figure: str = "score") -> Iterator[list[str]]:
    samples = {sample.image: sample for sample in dataset.samples}
    for finding in findings:
        sample = samples.get(finding.image)
        yield [
            *(_path(finding.image), finding.kind, f"{getattr(finding, figure):.6f}"),
            *(_path(finding.file), finding.where),
            *(_text(finding.given_label), *_pixels(finding.given_xyxy, sample)),
            *(_text(finding.proposed_label), *_pixels(finding.proposed_xyxy, sample)),
            *(_text(finding.detail), _text(finding.head)),
        ]


def findings_csv(dataset: Dataset, findings: list[Finding]) -> str:
    return _csv(FINDING_COLUMNS, _rows(dataset, findings))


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
            row["image"] = _path(place)
    header = list(dict.fromkeys([*own, *(column for row in earlier[:1] for column in row)]))
    return _csv(header, ([row.get(column, "") for column in header] for row in rows))


def mask_names(images: Iterable[str]) -> dict[str, str]:
    """Where each image's predicted mask goes. Some file systems ignore letter case."""
    names = {image: f"masks/{posixpath.splitext(image)[0]}.png" for image in images}
    first: dict[str, str] = {}
    for image, name in names.items():
        if (other := first.setdefault(name.casefold(), image)) != image:
            raise InputError(f"{other} and {image} would both have the mask {name}; rename one")
    return names


def prediction_folders(images: Dataset, names: list[str]) -> list[str]:
    """Those that `prediction_files` will write into. Names that would collide are refused now."""
    return ["masks"] if images.coding and mask_names(names) else []


def prediction_files(images: Dataset, answers: dict[str, Answer]) -> dict[str, bytes]:
    found = {image: answer.found for image, answer in answers.items()}
    table = {"classes": _labels_csv, "boxes": _boxes_csv, "masks": _masks_csv}[images.task]
    names = mask_names(image for image, answer in answers.items() if answer.mask)
    masks = {name: base64.b64decode(answers[image].mask) for image, name in names.items()}
    return masks | {"predictions.csv": table(images, found).encode()}


def _masks_csv(images: Dataset, found: dict[str, list[Found]]) -> str:
    names = mask_names(sample.image for sample in images.samples)
    rows = ((_path(i), name, f"{found[i][0].confidence:.6f}") for i, name in names.items())
    return _csv(("image", "mask", "confidence"), rows)


def _labels_csv(images: Dataset, found: dict[str, list[Found]]) -> str:
    """Each image has one answer for each head."""
    columns = list(dict.fromkeys(head.column for head in images.heads))

    def row(image: str) -> list[str]:
        answers, cells, confidences = list(zip(images.heads, found[image], strict=True)), [], []
        for column in columns:
            heads, own = zip(*(pair for pair in answers if pair[0].column == column), strict=True)
            cells.append(_text(cell_of(list(heads), (one.label for one in own))))
            confidences.append(f"{min(one.confidence for one in own):.6f}")
        return [_path(image), *cells, *confidences]

    header = ["image", *columns, *(f"{column}_confidence" for column in columns)]
    return _csv([*map(_text, header)], (row(sample.image) for sample in images.samples))


def _boxes_csv(images: Dataset, found: dict[str, list[Found]]) -> str:
    rows = (
        (_path(sample.image), _text(one.label), f"{one.confidence:.6f}", *_pixels(one.xyxy, sample))
        for sample in images.samples
        for one in found[sample.image]
    )
    return _csv(("image", "label", "confidence", "x1", "y1", "x2", "y2"), rows)
