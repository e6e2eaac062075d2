"""The files that `select` writes."""

import shlex
from collections import Counter

from labelmend.active.outcome import Outcome, Pick
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.parallel import prefetch
from labelmend.data.images import ImageLoader
from labelmend.data.mask_files import from_base64, pixels_of
from labelmend.report import tables
from labelmend.report.cards import TILE_SIDE, thumbnail
from labelmend.report.front_end import templates
from labelmend.report.layers import tinted
from labelmend.report.page import MAX_LINT_ROWS
from labelmend.report.selection_summary import SelectionSummary
from labelmend.review import queue
from labelmend.storage.base import Store
from labelmend.storage.output import PROPOSED
from labelmend.tasks.labels import labels_for

MAX_TILES = 400
LEAST_CONFIDENCE = 0.3
"""A box with a lower confidence is not proposed."""


def selection_files(
    summary: SelectionSummary,
    dataset: Dataset,
    outcome: Outcome,
    image_loader: ImageLoader,
    cache: Store,
) -> dict[str, bytes]:
    """Return the tables, the report and the proposed labels, by file name."""

    def listed(picks: list[Pick]) -> str:
        return tables.picks_csv((pick.image, pick.reason) for pick in picks)

    for image, answer in outcome.proposals.items():
        outcome.proposals[image] = answer.without_boxes_below(LEAST_CONFIDENCE)
    texts = {
        "to_label.csv": listed(outcome.picks),
        "waiting.csv": listed(outcome.waiting),
        "auto_labels.csv": tables.cells_csv(dataset.columns, outcome.auto_labels),
        "findings.csv": tables.findings_csv(dataset, dataset.lint),
        "report.html": _page(summary, dataset, outcome, image_loader, cache),
        queue.FILE: queue.Proposals(
            answers=outcome.proposals,
            cells=outcome.suggested_labels,
            heads=dataset.heads,
            classes=dataset.classes,
        ).model_dump_json(),
    }
    files = {name: text.encode() for name, text in texts.items()}
    if outcome.proposals:
        chosen = [sample for sample in dataset.samples if sample.image in outcome.proposals]
        proposed = labels_for(dataset.model_copy(update={"samples": chosen})).prediction_files(
            outcome.proposals
        )
        files |= {PROPOSED + name: content for name, content in proposed.items()}
    return files


def _page(
    summary: SelectionSummary,
    dataset: Dataset,
    outcome: Outcome,
    image_loader: ImageLoader,
    cache: Store,
) -> str:
    samples = {sample.image: sample for sample in dataset.samples}

    def tile(sample: Sample) -> dict[str, object]:
        answer = outcome.proposals.get(sample.image)
        return {
            "sample": sample,
            "jpeg": thumbnail(sample, image_loader, cache, TILE_SIDE),
            "boxes": [box for box in answer.labels if box.xyxy][:100] if answer else [],
            "mask": tinted(pixels_of(from_base64(answer.mask))) if answer and answer.mask else "",
        }

    groups: dict[str, list[str]] = {}
    for pick in outcome.picks:
        groups.setdefault(f"To label: {pick.reason}", []).append(pick.image)
    groups |= {"Borderline": outcome.borderline, "Outliers": outcome.outliers}
    galleries = [
        (title, len(images), list(prefetch(tile, [samples[i] for i in images[: MAX_TILES // 2]])))
        for title, images in groups.items()
    ]
    balance = Counter(dataset.classes[k] for sample in dataset.samples for k in sample.class_ids)
    return (
        templates()
        .get_template("select.html")
        .render(
            summary=summary,
            review_command=shlex.join(["labelmend", "review", summary.settings.out]),
            rounds=outcome.record.rounds,
            galleries=galleries,
            balance=balance.most_common(MAX_TILES),
            lint=dataset.lint[:MAX_LINT_ROWS],
        )
    )
