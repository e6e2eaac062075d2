"""Find neighbouring frames of a video and slices of a scan, by their names and their pixels.

Images whose names differ only in their numbers form a sequence. Two that follow each other there
are neighbours if their detail agrees better than that of random pairs from one sequence does. So
photos that are merely numbered, and all the frames of a fixed camera, do not become one group.
"""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from labelmend.data.alignment import WHOLE, Previews, align, aligned_distance, cut_out, smoothing
from labelmend.data.neighbours import Rows
from labelmend.data.pairs import Pairs, batches
from labelmend.data.thumbnails import standardise

NUMBER = re.compile(r"\d+")
MIN_CORRELATION = 0.5
MAX_FALSE_SHARE = 0.1
"""Of the pairs that are taken for neighbours, at most about this share agree by chance."""
MIN_SEQUENCE = 12
TRIAL_PAIRS = 1000
"""The threshold is chosen from this many consecutive pairs, and as many random ones."""
FINE_BLUR, COARSE_BLUR, ALIGNING_BLUR = 1.5, 7, 3.5
"""In pixels of a preview. An image's detail is what lies between the first two."""
DETAIL_GAIN = 10
"""Detail is faint, and standardising damps what is below one grey level."""
Floats = NDArray[np.float32]


def natural_key(name: str) -> str:
    """Return a text that sorts names by the value of their numbers, so that 9 comes before 10."""
    return NUMBER.sub(lambda digits: digits[0].zfill(20), name)


def neighbouring_frames(previews: Previews, names: list[str], groups: Rows) -> Pairs:
    """Return the pairs of consecutive images that show the same scene.

    Args:
        previews: The preview of each image.
        names: The path of each image.
        groups: Images with the same number are known to be alike, and so are not paired.
    """
    rng = np.random.default_rng(0)
    sequences = defaultdict(list)
    for row in sorted(range(len(names)), key=lambda row: natural_key(names[row])):
        sequences[NUMBER.sub("0", names[row])].append(row)
    triples = [
        (rows[place], rows[place + 1], _unrelated(rows, place, len(names), rng))
        for rows in sequences.values()
        for place in range(len(rows) - 1)
    ]
    first, following, far = np.array(triples, np.int64).reshape(-1, 3).T
    trial = rng.permutation(len(first))[:TRIAL_PAIRS]
    consecutive, _ = _compare(previews, first[trial], following[trial])
    by_chance, _ = _compare(previews, first[trial], far[trial])
    threshold = _threshold(consecutive, by_chance)
    is_open = (groups[first] != groups[following]) & (threshold < np.inf)
    first, following = first[is_open], following[is_open]
    correlations, distances = _compare(previews, first, following)
    return Pairs(first, following, distances).where(correlations >= threshold)


def _unrelated(sequence: list[int], place: int, images: int, rng: np.random.Generator) -> int:
    """Return a random image far from a place in its sequence, or any if the sequence is short."""
    if len(sequence) < MIN_SEQUENCE:
        return int(rng.integers(images))
    return sequence[(place + int(len(sequence) * rng.uniform(0.25, 0.75))) % len(sequence)]


def _threshold(consecutive: Floats, by_chance: Floats) -> float:
    """Return the lowest correlation that few random pairs reach, or infinity if there is none."""
    candidates = np.sort(consecutive[consecutive >= MIN_CORRELATION])
    reached_by_chance = len(by_chance) - np.searchsorted(np.sort(by_chance), candidates)
    reached = np.arange(len(candidates), 0, -1)
    return float(candidates[reached_by_chance + 1 <= MAX_FALSE_SHARE * reached].min(initial=np.inf))


def _compare(previews: Previews, first: Rows, second: Rows) -> tuple[Floats, Floats]:
    """Align each pair, and return the correlation of their detail, and their distance."""
    side = previews.shape[1]
    fine, coarse, blur = (smoothing(side, side, r) for r in (FINE_BLUR, COARSE_BLUR, ALIGNING_BLUR))

    def detail(pictures: Floats) -> Floats:
        bands = fine @ pictures @ fine.T - coarse @ pictures @ coarse.T
        return standardise(DETAIL_GAIN * bands)

    correlations, distances = np.zeros((2, len(first)), np.float32)
    for part in batches(len(first)):
        pictures, targets = previews[first[part]].astype("f"), previews[second[part]].astype("f")
        windows = np.tile(np.array(WHOLE, np.float32), (len(pictures), 1))
        # Blurred pictures can be aligned from further apart.
        windows = align(blur @ pictures @ blur.T, blur @ targets @ blur.T, windows)
        aligned = cut_out(pictures, align(pictures, targets, windows))
        correlations[part] = (detail(aligned) * detail(targets)).mean((1, 2))
        distances[part] = aligned_distance(aligned, targets)
    return correlations, distances
