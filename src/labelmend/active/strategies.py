"""Orders in which to label a pool."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]
Rows = NDArray[np.intp]
CANDIDATES = 2500
PICKS_AT_ONCE = 400
"""Up to PICKS_AT_ONCE images are chosen among CANDIDATES at a time, which bounds the memory."""
REFERENCES = 4000
"""The most images that are searched for neighbours."""
BANDWIDTH = 0.5
"""The kernel's width, as a share of the distance that one pick has to cover."""


def neighbour_similarity(points: Points, others: Points, rank: int = 1) -> Points:
    """Return each point's similarity to its `rank`-th nearest neighbour among `others`."""
    if len(others) < rank:
        return np.full(len(points), -1, np.float32)
    parts = np.array_split(points, 1 + len(points) * len(others) // 2**23)
    return np.concatenate([np.partition(p @ others.T, -rank, 1)[:, -rank].copy() for p in parts])


def max_herding(
    points: Points,
    weights: Points,
    pool: Rows,
    covered_rows: Rows,
    budget: int,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Yield the pool's images, each time the one that covers the most weight not yet covered.

    That is MaxHerding (Bae et al., 2024) with a weight on each image. `points` have unit length,
    and the `covered_rows` are covered from the start.
    """
    chosen = rng.permutation(covered_rows)[:REFERENCES].tolist()
    while len(pool):
        # Priority sampling: all heavy images are kept, and a light one stands for several.
        priority = weights[pool] / rng.uniform(1e-9, 1, len(pool))
        order = np.argsort(-priority)
        cutoff = priority[order[CANDIDATES]] if len(pool) > CANDIDATES else 0
        rows = pool[order[:CANDIDATES]]
        candidates, weight = points[rows], np.maximum(weights[rows], cutoff).astype(np.float32)
        per_pick = max(2, len(rows) // min(PICKS_AT_ONCE, max(1, budget)))
        similarity = neighbour_similarity(candidates[:300], candidates, per_pick)
        width = BANDWIDTH * max(1e-4, 1 - float(np.median(similarity)))
        kernel = np.exp((candidates @ candidates.T - 1) / np.float32(2 * width))
        similarity = neighbour_similarity(candidates, points[chosen])
        covered = np.exp((similarity - 1) / np.float32(2 * width))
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
    """Yield the pool's images by descending score."""
    return map(int, pool[np.argsort(-scores[pool], kind="stable")])


def interleaved(first: list[int], second: list[int]) -> list[int]:
    """Merge two lists evenly, so that any prefix holds a prefix of each in the same proportion."""
    placed = [
        ((place + 0.5) / len(rows), row)
        for rows in (first, second)
        for place, row in enumerate(rows)
    ]
    return [row for _, row in sorted(placed)]
