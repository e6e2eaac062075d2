"""`report.html`: one file of bounded size that needs no network."""

import base64
import io
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from labelmend.dataset import Box, Dataset, Finding, Sample, by_image
from labelmend.images import Pictures
from labelmend.parallel import prefetch
from labelmend.report.summary import Summary
from labelmend.report.words import remarks
from labelmend.verdict import Assessment, Mending, Verdict

MAX_CARDS = 300
MAX_FINDINGS = 12
MAX_BOXES = 300
MAX_LINT = 500
THUMBNAIL = 512
CURVE_POINTS = 200


@dataclass(frozen=True)
class Card:
    rank: int
    entry: Assessment
    sample: Sample
    findings: list[Finding]
    jpeg: str

    @property
    def untouched(self) -> list[Box]:
        named = {finding.where for finding in self.findings}
        return [box for box in self.sample.boxes if box.where not in named]


def _thumbnail(sample: Sample, pictures: Pictures) -> str:
    image, file = pictures.load(sample), io.BytesIO()
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(file, "JPEG", quality=70, comment=b"")
    return base64.b64encode(file.getvalue()).decode()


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


def render(
    summary: Summary,
    dataset: Dataset,
    verdict: Verdict,
    pictures: Pictures,
    mending: Mending | None,
) -> str:
    samples = {sample.image: sample for sample in dataset.samples}
    ranked = {entry.image: (rank, entry) for rank, entry in enumerate(verdict.ranking, 1)}

    def cards(findings: dict[str, list[Finding]], most: int) -> list[Card]:
        def card(image: str) -> Card:
            sample = samples[image]
            return Card(*ranked[image], sample, findings[image], _thumbnail(sample, pictures))

        return list(prefetch(card, list(findings)[:most]))

    if mending:
        shown = {
            "changed": cards(by_image(mending.changes), MAX_CARDS // 2),
            "doubted": cards(by_image(mending.doubts), MAX_CARDS // 2),
        }
    else:
        # Beside a likely error, faint suspicions would only clutter the picture.
        worst = {
            entry.image: [f for f in entry.findings if f.score > verdict.threshold]
            or entry.findings[:1]
            for entry in verdict.ranking[:MAX_CARDS]
        }
        shown = {"cards": cards(worst, MAX_CARDS)}
    templates = Environment(
        loader=PackageLoader("labelmend.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("mend.html" if mending else "audit.html").render(
        summary=summary,
        remarks=remarks(summary),
        names=dataset.classes,
        kinds=sorted({f.kind for own in shown.values() for card in own for f in card.findings}),
        lint=dataset.lint[:MAX_LINT],
        threshold=verdict.threshold,
        max_findings=MAX_FINDINGS,
        max_boxes=MAX_BOXES,
        **shown,
        **_stopping(verdict),
    )
