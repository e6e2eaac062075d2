"""Which of the model's masks are written, and when a model is too weak to be believed."""

import numpy as np
import pytest

from labelmend.core.dataset import Dataset, Finding, Mask
from labelmend.core.results import MODEL_TOO_WEAK, AuditResult
from labelmend.tasks.masks import mending
from labelmend.tasks.masks.metrics import is_too_weak
from support import sample

MASKS = {
    "full": {0: 400, 1: 400},
    "gaps": {0: 200, 1: 200},
    "strokes": {0: 20, 1: 20},
    "empty": {},
}
"""The number of pixels of each class, in an image of 800 pixels."""


def propose(kinds, too_weak=""):
    """Return the images that get a model's mask, and those for review with the causes."""
    samples = [sample(kind, seed, labels=()) for seed, kind in enumerate(kinds)]
    for each in samples:
        each.scribbled = each.image == "strokes"
        if each.image in MASKS:
            each.mask = Mask(digest="", pixels=MASKS[each.image])
    masks = [
        Finding(image=each.image, kind="completed" if each.scribbled else "pseudo_label")
        for each in filter(mending.needs_mask, samples)
    ]
    dataset = Dataset(task="masks", format="masks", classes=["a", "b"], samples=samples)
    audit = AuditResult(ranking=[], classes=[], quality={}, too_weak=too_weak, pseudo_labels=masks)
    proposed = mending.propose(dataset, audit, confidence=0.9)
    causes = {mask.image: mask.detail.partition(", as ")[2] for mask in proposed.for_review}
    return [mask.image for mask in proposed.changes], causes


def test_only_scribbles_and_images_with_no_label_get_a_mask():
    kinds = ["full", "gaps", "strokes", "empty", "no mask"]
    assert propose(kinds) == (["strokes", "empty", "no mask"], {})


def test_a_weak_model_writes_nothing():
    assert propose(["strokes", "no mask"], "weak") == (
        [],
        {"strokes": MODEL_TOO_WEAK, "no mask": MODEL_TOO_WEAK},
    )


def test_among_full_masks_an_empty_one_stays_ignored():
    assert propose(["full", "empty", "no mask"]) == (["no mask"], {"empty": mending.ALL_IGNORED})


def test_no_full_mask_is_made_where_the_given_ones_ignore_much():
    assert propose(["gaps", "gaps", "no mask"]) == ([], {"no mask": mending.GAPS})


@pytest.mark.parametrize(
    ("confusion", "expected"),
    [
        ([[90, 10], [20, 80]], False),
        ([[50, 50], [50, 50]], True),
        ([[990, 0], [10, 0]], True),
        ([[34, 33, 33]] * 3, True),
    ],
)
def test_a_model_that_guesses_is_too_weak(confusion, expected):
    assert is_too_weak(np.array(confusion, float), [10] * len(confusion)) == expected
