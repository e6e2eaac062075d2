"""The images that a report shows: which ones, in what groups, and their thumbnails."""

import base64
import io
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from labelmend.core.dataset import Box, Finding, Sample
from labelmend.core.results import ImageScore
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.data.images import ImageLoader, room_for
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.storage.keys import cache_key

CARD_SIDE = 512
TILE_SIDE = 200
GALLERY_SIDE = 384
"""The longer side in pixels of a thumbnail: on a card, in `select`'s tiles, and in a gallery."""
MAX_TILES_PER_GALLERY = 20

FindingsByImage = dict[str, list[Finding]]


class Relabelling(NamedTuple):
    """A change of one class label to another. A gallery holds the images that share one."""

    head: str
    given: str
    proposed: str

    @classmethod
    def of(cls, findings: list[Finding]) -> Relabelling:
        """Return the change that the first of an image's findings proposes."""
        if not findings:
            return cls("", "", "")
        return cls(findings[0].head, findings[0].given_label, findings[0].proposed_label)


@dataclass(frozen=True)
class Card:
    """One image in the report, with the findings that are shown for it."""

    sample: Sample
    findings: list[Finding]
    rank: int
    entry: ImageScore | None
    """The image's row of the ranking. An image that is not ranked has None, and a rank of 0."""
    jpeg: str
    """The thumbnail, in base64."""
    layers: dict[str, str]
    """The masks to lay over the thumbnail, as base64 PNGs by their captions."""
    details: list[dict[str, object]]
    """Sharper crops around the findings, for the review."""

    @property
    def unchanged_boxes(self) -> list[Box]:
        """The given boxes that none of the findings is about."""
        changed = {finding.where for finding in self.findings}
        return [box for box in self.sample.boxes if box.where not in changed]


class Gallery(NamedTuple):
    """The cards that share a relabelling. `total` also counts the images that have no card."""

    relabelling: Relabelling
    cards: list[Card]
    total: int


@dataclass(frozen=True)
class Section:
    """One list of images in the report."""

    cards: list[Card]
    findings: FindingsByImage
    """The findings of the whole list, including the images for which there is no room."""
    table: str
    """The CSV file to which the reader is sent for the rest."""
    is_applied: bool = False
    """Whether the findings are changes that `mend` has made."""

    def probability(self, finding: Finding) -> float:
        """Return the probability that a change is right, or else that the label is wrong."""
        is_about_change = self.is_applied or finding.kind in NEW_LABEL_KINDS
        return finding.certainty if is_about_change else finding.score

    def galleries(self) -> list[Gallery]:
        """Return the cards grouped by their relabelling, fullest first and those with none last."""
        totals = Counter(map(Relabelling.of, self.findings.values()))
        groups = defaultdict(list)
        for card in self.cards:
            groups[Relabelling.of(card.findings)].append(card)
        galleries = [Gallery(change, cards, totals[change]) for change, cards in groups.items()]
        return sorted(galleries, key=lambda one: (not one.relabelling.head, -len(one.cards)))


def first_of_each_gallery(findings: FindingsByImage) -> list[str]:
    """Return the images in their order, less those for which their gallery has no room."""
    counts, images = Counter[Relabelling](), []
    for image, image_findings in findings.items():
        relabelling = Relabelling.of(image_findings)
        counts[relabelling] += 1
        if counts[relabelling] <= MAX_TILES_PER_GALLERY:
            images.append(image)
    return images


def jpeg_of(image: Image.Image, side: int) -> bytes:
    """Shrink an image to at most `side` pixels each way, and return it as a JPEG."""
    image.thumbnail((side, side), Image.Resampling.HAMMING)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70, comment=b"")  # Pillow would copy the image's comment
    return file.getvalue()


def thumbnail(sample: Sample, image_loader: ImageLoader, cache: Store, side: int) -> str:
    """Return the image as a base64 JPEG of at most `side` pixels each way, and cache it."""

    def encode() -> bytes:
        with room_for(sample):
            return jpeg_of(image_loader.load(sample, side * 3 // 4), side)

    name = cache_key("thumbnails", [sample.digest, side, image_loader.deep_white])
    return base64.b64encode(entries.read_or_make(cache, name, encode)).decode()
