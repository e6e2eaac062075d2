"""Orders in which to label a pool."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]
Rows = NDArray[np.intp]
CANDIDATES = 2500
PICKS_AT_ONCE = 400
"""So many are chosen among so many candidates at a time, and no larger matrix is formed."""
REFERENCES = 4000
REACH = 0.5


def nearest(points: Points, others: Points, rank: int = 1) -> Points:
    """Each point's similarity to the one of `others` that is that near."""
    if len(others) < rank:
        return np.full(len(points), -1, np.float32)
    parts = np.array_split(points, 1 + len(points) * len(others) // 2**23)
    return np.concatenate([np.partition(p @ others.T, -rank, 1)[:, -rank].copy() for p in parts])


def herded(
    points: Points, worth: Points, pool: Rows, known: Rows, budget: int, rng: np.random.Generator
) -> Iterator[int]:
    """Each next image is the one that best stands for what is worth most and not yet covered.

    That is MaxHerding (Bae et al., 2024) with a weight on each image. `points` have unit length.
    """
    chosen = rng.permutation(known)[:REFERENCES].tolist()
    while len(pool):
        # Priority sampling: those worth most are all there, and the others stand for their like.
        priority = worth[pool] / rng.uniform(1e-9, 1, len(pool))
        order = np.argsort(-priority)
        least = priority[order[CANDIDATES]] if len(pool) > CANDIDATES else 0
        rows = pool[order[:CANDIDATES]]
        own, weight = points[rows], np.maximum(worth[rows], least).astype(np.float32)
        each = max(2, min(len(rows), len(rows) // min(PICKS_AT_ONCE, max(1, budget))))
        width = REACH * max(1e-4, 1 - float(np.median(nearest(own[:300], own, each))))
        kernel = np.exp((own @ own.T - 1) / np.float32(2 * width))
        covered = np.exp((nearest(own, points[chosen]) - 1) / np.float32(2 * width))
        gain = weight @ (kernel - covered[:, None]).clip(0)
        for _ in range(min(PICKS_AT_ONCE, len(rows))):
            best = int(gain.argmax())
            chosen.append(int(rows[best]))
            yield chosen[-1]
            closer = np.flatnonzero(kernel[best] > covered)
            lost = kernel[closer].clip(covered[closer, None], kernel[best, closer, None])
            gain -= weight[closer] @ (lost - covered[closer, None])
            covered[closer], gain[best] = kernel[best, closer], -np.inf
        pool = np.setdiff1d(pool, chosen)


def highest_first(scores: Points, pool: Rows) -> Iterator[int]:
    return map(int, pool[np.argsort(-scores[pool], kind="stable")])
