"""`report.html`: one file of bounded size that needs no network."""

import base64
import io
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from labelmend.dataset import Dataset, Finding, Sample
from labelmend.images import Pictures
from labelmend.parallel import prefetch
from labelmend.report.summary import Summary
from labelmend.verdict import LIKELY, Assessment, Verdict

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


def _card(rank: int, entry: Assessment, sample: Sample, pictures: Pictures) -> Card:
    image, file = pictures.load(sample), io.BytesIO()
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(file, "JPEG", quality=70, comment=b"")
    # Beside a likely error, faint suspicions would only clutter the picture.
    findings = [f for f in entry.findings if f.score > LIKELY] or entry.findings[:1]
    return Card(rank, entry, sample, findings, base64.b64encode(file.getvalue()).decode())


def render(summary: Summary, dataset: Dataset, verdict: Verdict, pictures: Pictures) -> str:
    samples = {sample.image: sample for sample in dataset.samples}
    shown = enumerate(verdict.ranking[:MAX_CARDS], 1)
    cards = list(prefetch(lambda pair: _card(*pair, samples[pair[1].image], pictures), shown))
    below = verdict.errors_below()
    # Dense at first, where reviewers decide to stop, and bounded on any dataset.
    spread = (round((len(below) - 1) ** (i / CURVE_POINTS)) for i in range(CURVE_POINTS + 1))
    ranks = sorted({*range(len(cards) + 1), *spread})
    templates = Environment(
        loader=PackageLoader("labelmend.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        summary=summary,
        cards=cards,
        names=dataset.classes,
        kinds=sorted({finding.kind for card in cards for finding in card.findings}),
        below=below,
        curve=[(rank, round(below[rank], 2)) for rank in ranks],
        stop=next(rank for rank, left in enumerate(below) if left <= max(0.5, below[0] / 20)),
        lint=dataset.lint[:MAX_LINT],
        likely=LIKELY,
        max_findings=MAX_FINDINGS,
        max_boxes=MAX_BOXES,
    )
