"""Render the `report.html` of an audit or a mend: one file of bounded size that works offline."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from labelmend.core.dataset import Dataset, Finding, by_image
from labelmend.core.parallel import prefetch
from labelmend.core.results import AuditResult, Mending
from labelmend.data.formats.changes_file import CHANGES
from labelmend.data.images import ImageLoader
from labelmend.report.cards import (
    CARD_SIDE,
    GALLERY_SIDE,
    TILE_SIDE,
    Card,
    FindingsByImage,
    Section,
    first_of_each_gallery,
    thumbnail,
)
from labelmend.report.details import details_of
from labelmend.report.duplicate_groups import duplicate_galleries, duplicate_groups
from labelmend.report.error_rates import metadata_values
from labelmend.report.front_end import script, templates
from labelmend.report.items import Json, apply_command, item_of, page_config
from labelmend.report.layers import class_colour, layers_of
from labelmend.report.summary import METRIC_TITLES, Summary
from labelmend.review import decisions
from labelmend.review.label_state import classes_shown
from labelmend.storage.base import Store
from labelmend.tasks.labels import Display, labels_for

MAX_CARDS = 300
CARD_ALLOWANCE = {"boxes": 1, "gallery": 2, "layers": 0.5}
"""Multiples of MAX_CARDS, since a tile takes fewer bytes than a card, and overlays take more."""
MAX_FINDINGS_PER_CARD = 12
MAX_BOXES_PER_CARD = 300
MAX_LINT_ROWS = 500
MAX_OUTLIER_TILES = 60
MIN_TILE_RANKS = 20
"""Galleries show this many of the worst images, even if those are not flagged."""
CURVE_POINTS = 200


class RemainingErrors(NamedTuple):
    """How many errors are expected to remain as a reviewer works down the ranking."""

    after_rank: list[float]
    """The errors that remain after the first 0, 1, 2, ... images."""
    curve: list[tuple[int, float]]
    """A bounded number of those values, with their ranks, for the chart."""
    suggested_stop: int
    """The first rank after which at most 5% of the errors, or half an error, remain."""


def render_report(
    summary: Summary,
    dataset: Dataset,
    result: AuditResult,
    image_loader: ImageLoader,
    cache: Store,
    mending: Mending | None,
) -> str:
    """Return the HTML of the report. The arguments are those of `result_files`."""
    labels = labels_for(dataset)
    display, columns = labels.display, labels.label_columns()
    samples = {sample.image: sample for sample in dataset.samples}
    ranks = {entry.image: (rank, entry) for rank, entry in enumerate(result.ranking, 1)}

    def make_cards(findings: FindingsByImage, limit: int) -> list[Card]:
        side = GALLERY_SIDE if display == "gallery" else CARD_SIDE

        def make_card(image: str) -> Card:
            sample = samples[image]
            rank, entry = ranks.get(image, (0, None))
            jpeg = thumbnail(sample, image_loader, cache, side)
            layers = layers_of(sample, findings[image], dataset, image_loader.store, cache)
            details = details_of(sample, findings[image], image_loader, cache)
            return Card(sample, findings[image], rank, entry, jpeg, layers, details)

        # A mend shows some of every kind of change, whereas an audit has to follow its ranking.
        is_sampled = mending and display == "gallery"
        images = first_of_each_gallery(findings) if is_sampled else list(findings)
        return list(prefetch(make_card, images[:limit]))

    def snapshot_json(finding: Finding) -> str:
        snapshot = decisions.FindingSnapshot.of(finding, samples[finding.image], dataset.classes)
        return snapshot.model_dump_json(exclude_defaults=True)

    remaining = _remaining_errors(result)
    sections = _sections(result, mending, display, make_cards, remaining.suggested_stop)
    cards = [card for section in sections.values() for card in section.cards]
    heads = [head for column in columns for head in column.heads]
    items = _items(cards, dataset)
    template = templates().get_template("mend.html" if mending else "audit.html")
    return template.render(
        summary=summary,
        display=display,
        class_names=dataset.classes,
        class_colour=class_colour,
        metric_titles=METRIC_TITLES,
        classes_of=lambda card: sorted(classes_shown(card.sample, card.findings, dataset)),
        filter_classes=sorted(
            {name for card in cards for name in classes_shown(card.sample, card.findings, dataset)}
        ),
        filter_kinds=sorted({finding.kind for card in cards for finding in card.findings}),
        column_of_head={head.name: head.column for head in heads},
        snapshot_json=snapshot_json,
        config=page_config(dataset, summary.dataset_digest),
        items=items,
        row_of={item["image"]: item["row"] for item in items},
        script=script("report.js"),
        apply_command=apply_command(summary.settings, decisions.FILE),
        review_command=shlex.join(["labelmend", "review", summary.settings.out]),
        lint=(result.outliers + dataset.lint)[:MAX_LINT_ROWS],
        rates_of=_rate_finder(summary, dataset),
        duplicates=duplicate_galleries(duplicate_groups(dataset), image_loader, cache),
        outliers=[
            (finding, thumbnail(samples[finding.image], image_loader, cache, TILE_SIDE))
            for finding in result.outliers[:MAX_OUTLIER_TILES]
        ],
        threshold=result.threshold,
        max_findings=MAX_FINDINGS_PER_CARD,
        max_boxes=MAX_BOXES_PER_CARD,
        remaining=remaining,
        **sections,
    )


def _rate_finder(summary: Summary, dataset: Dataset) -> Callable[[str], list[str]]:
    """Return a function that lists the positions of the error rates that an image counts in."""
    values, rates = metadata_values(dataset), list(enumerate(summary.error_rates))
    return lambda image: [
        str(position) for position, rate in rates if values[rate.column].get(image) == rate.value
    ]


def _items(cards: list[Card], dataset: Dataset) -> list[Json]:
    """Return what the review needs besides the cards. A mend may have two cards for one image."""
    cards_of = defaultdict(list)
    for card in cards:
        cards_of[card.sample.image].append(card)
    return [
        item_of(first.sample, [f for card in (first, *more) for f in card.findings], dataset)
        | {
            "row": row,
            "rank": first.rank,
            "reason": first.entry.reason if first.entry else "",
            "details": [detail for card in (first, *more) for detail in card.details],
        }
        for row, (first, *more) in enumerate(cards_of.values())
    ]


def _sections(
    result: AuditResult,
    mending: Mending | None,
    display: Display,
    make_cards: Callable[[FindingsByImage, int], list[Card]],
    suggested_stop: int,
) -> dict[str, Section]:
    """Return the lists of images by the names that the templates use. They share one limit."""
    limit = int(MAX_CARDS * CARD_ALLOWANCE[display])
    if not mending:
        worst = _worst_findings(result, display, suggested_stop)
        return {"ranked": Section(make_cards(worst, limit), worst, "findings.csv")}
    changes, for_review = by_image(mending.changes), by_image(mending.for_review)
    return {
        "changed": Section(make_cards(changes, limit // 2), changes, CHANGES, is_applied=True),
        "for_review": Section(make_cards(for_review, limit // 2), for_review, "review.csv"),
    }


def _worst_findings(result: AuditResult, display: Display, suggested_stop: int) -> FindingsByImage:
    """Return the findings to show for each image of an audit, worst image first.

    An image shows its likely errors, or else its one best guess. Weak guesses beside a likely
    error would only clutter the picture. Galleries end where a reviewer is advised to stop.
    """
    ranking = result.ranking if display == "gallery" else result.ranking[:MAX_CARDS]
    shown = {}
    for index, entry in enumerate(ranking):
        likely = [finding for finding in entry.findings if finding.score > result.threshold]
        is_advised = index < suggested_stop or (entry.findings and index < MIN_TILE_RANKS)
        if likely or is_advised or display != "gallery":
            shown[entry.image] = likely or entry.findings[:1]
    return shown


def _remaining_errors(result: AuditResult) -> RemainingErrors:
    after_rank = result.errors_below()
    last_rank = len(after_rank) - 1
    # The chart has every one of the first ranks, where reviewers stop, and then a log scale.
    log_spaced = (round(last_rank ** (step / CURVE_POINTS)) for step in range(1, CURVE_POINTS + 1))
    ranks = sorted({*range(min(last_rank, MAX_CARDS) + 1), *log_spaced})
    few_enough = max(0.5, after_rank[0] / 20)
    return RemainingErrors(
        after_rank=after_rank,
        curve=[(rank, round(after_rank[rank], 2)) for rank in ranks],
        suggested_stop=next(rank for rank, left in enumerate(after_rank) if left <= few_enough),
    )
