"""`report.html`: one file of bounded size that needs no network."""

import base64
import io
from collections import Counter, defaultdict
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from labelmend.core.dataset import Box, Dataset, Finding, Sample, by_image
from labelmend.core.parallel import prefetch
from labelmend.core.results import Assessment, Mending, Verdict
from labelmend.data.images import Pictures, room_for
from labelmend.report.layers import class_colour, layers_of
from labelmend.report.summary import METRIC_TITLES, Summary
from labelmend.review import decisions
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.storage.keys import cache_key
from labelmend.tasks.labels import labels_for

MAX_CARDS = 300
CARD_ALLOWANCE = {"boxes": 1, "gallery": 2, "layers": 0.5}
"""Multiples of MAX_CARDS, since a tile takes fewer bytes than a card, and overlays take more."""
MAX_FINDINGS = 12
MAX_BOXES = 300
MAX_LINT = 500
THUMBNAIL = 512
TILE = 200
MAX_PER_PAIR = 20
UNFLAGGED_TILES = 20
CURVE_POINTS = 200


@dataclass(frozen=True)
class Card:
    rank: int
    entry: Assessment | None
    """None for an image that is not ranked."""
    sample: Sample
    findings: list[Finding]
    jpeg: str
    layers: dict[str, str]

    @property
    def untouched(self) -> list[Box]:
        named = {finding.where for finding in self.findings}
        return [box for box in self.sample.boxes if box.where not in named]


def thumbnail(sample: Sample, pictures: Pictures, cache: Store, side: int) -> str:
    def make() -> bytes:
        with room_for(sample):
            image, file = pictures.load(sample, side * 3 // 4), io.BytesIO()
            image.thumbnail((side, side), Image.Resampling.HAMMING)
        image.save(file, "JPEG", quality=70, comment=b"")
        return file.getvalue()

    name = cache_key("thumbnails", [sample.digest, side, pictures.deep_white])
    return base64.b64encode(entries.read_or_make(cache, name, make)).decode()


Pair = tuple[str, str, str]


def _pair(findings: list[Finding]) -> Pair:
    return findings[0].head, findings[0].given_label, findings[0].proposed_label


def _pairs(cards: list[Card]) -> dict[Pair, list[Card]]:
    """The fullest gallery first."""
    grouped = defaultdict(list)
    for card in cards:
        grouped[_pair(card.findings)].append(card)
    return dict(sorted(grouped.items(), key=lambda gallery: -len(gallery[1])))


def _some_of_each_pair(findings: dict[str, list[Finding]]) -> list[str]:
    seen, images = Counter[Pair](), []
    for image, own in findings.items():
        seen[_pair(own)] += 1
        images += [image] * (seen[_pair(own)] <= MAX_PER_PAIR)
    return images


def _worst(verdict: Verdict, boxes: bool) -> dict[str, list[Finding]]:
    """Beside a likely error, faint suspicions would only clutter the picture."""
    return {
        entry.image: likely or entry.findings[:1]
        for rank, entry in enumerate(verdict.ranking[: MAX_CARDS if boxes else None])
        if (likely := [f for f in entry.findings if f.score > verdict.threshold])
        or boxes
        or (entry.findings and rank < UNFLAGGED_TILES)
    }


def _stopping(verdict: Verdict) -> dict[str, object]:
    below = verdict.errors_below()
    # Dense at first, where reviewers decide to stop, and bounded on any dataset.
    spread = (round((len(below) - 1) ** (i / CURVE_POINTS)) for i in range(CURVE_POINTS + 1))
    ranks = sorted({*range(min(len(below), MAX_CARDS + 1)), *spread})
    return {
        "below": below,
        "curve": [(rank, round(below[rank], 2)) for rank in ranks],
        "stop": next(rank for rank, left in enumerate(below) if left <= max(0.5, below[0] / 20)),
    }


def templates() -> Environment:
    return Environment(
        loader=PackageLoader("labelmend.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_report(
    summary: Summary,
    dataset: Dataset,
    verdict: Verdict,
    pictures: Pictures,
    cache: Store,
    mending: Mending | None,
) -> str:
    samples = {sample.image: sample for sample in dataset.samples}
    ranked = {entry.image: (rank, entry) for rank, entry in enumerate(verdict.ranking, 1)}

    display = labels_for(dataset).display
    boxes = display != "gallery"

    def cards(findings: dict[str, list[Finding]]) -> list[Card]:
        def card(image: str) -> Card:
            jpeg = thumbnail(samples[image], pictures, cache, THUMBNAIL if boxes else TILE)
            rank, entry = ranked.get(image, (0, None))
            layers = layers_of(samples[image], findings[image], dataset, pictures.store, cache)
            return Card(rank, entry, samples[image], findings[image], jpeg, layers)

        most = int(MAX_CARDS / len(listed) * CARD_ALLOWANCE[display])
        images = list(findings) if boxes else _some_of_each_pair(findings)
        return list(prefetch(card, images[:most]))

    def subject(finding: Finding) -> str:
        found = decisions.FindingSnapshot.of(finding, samples[finding.image], dataset.classes)
        return found.model_dump_json(exclude_defaults=True)

    listed: dict[str, dict[str, list[Finding]]] = (
        {"changed": by_image(mending.changes), "doubted": by_image(mending.doubts)}
        if mending
        else {"cards": _worst(verdict, boxes)}
    )
    shown = {name: cards(findings) for name, findings in listed.items()}
    names = [name for head in dataset.heads for name in head.classes]
    return (
        templates()
        .get_template("mend.html" if mending else "audit.html")
        .render(
            summary=summary,
            remarks=summary.all_notes(),
            names=dataset.classes,
            boxes=boxes,
            key={name: class_colour(n) for n, name in enumerate(dataset.classes)}
            if display == "layers"
            else {},
            figures=METRIC_TITLES,
            choices=dict.fromkeys(names or [own.name for own in summary.classes if own.labels]),
            several_heads=len({head.column for head in dataset.heads}) > 1,
            column_of={head.name: head.column for head in dataset.heads},
            pairs=_pairs,
            subject=subject,
            decisions_version=decisions.FORMAT_VERSION,
            totals={
                n: Counter(map(_pair, filter(None, own.values()))) for n, own in listed.items()
            },
            kinds=sorted({f.kind for own in shown.values() for card in own for f in card.findings}),
            lint=dataset.lint[:MAX_LINT],
            threshold=verdict.threshold,
            max_findings=MAX_FINDINGS,
            max_boxes=MAX_BOXES,
            **shown,
            **_stopping(verdict),
        )
    )
