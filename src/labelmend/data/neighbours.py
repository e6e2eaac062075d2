"""Find each vector's nearest neighbours, in a time that grows about in step with their number.

A large set is searched with a forest of random projection trees, as in Annoy. Each tree cuts the
references into leaves of equal size, and a query is compared only with those in its leaf. A close
neighbour seldom lies in another leaf in every tree.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

LEAF_SIZE = 256
TREES = 6
QUERIES_AT_ONCE = 2048
Points = NDArray[np.float32]
"""The shape is [points, dimensions]."""
Rows = NDArray[np.int64]


def nearest_neighbours(queries: Points, references: Points, count: int) -> tuple[Rows, Points]:
    """Return the rows of each query's nearest references, and their Euclidean distances.

    Both have the shape [queries, count], nearest first. Where too few references were found, the
    distance is infinite. The search is exact for up to `LEAF_SIZE * TREES` references.
    """
    rows = np.zeros((len(queries), count), np.int64)
    squares = np.full((len(queries), count), np.inf, np.float32)
    for asking, leaf in _leaves(queries, references):
        # Near the origin, rounding cannot swamp the distances between very similar points.
        centre = references[leaf].mean(0)
        candidates = references[leaf] - centre
        for start in range(0, len(asking), QUERIES_AT_ONCE):
            part = asking[start : start + QUERIES_AT_ONCE]
            columns, found = _closest(queries[part] - centre, candidates, count)
            rows[part], squares[part] = _merged(rows[part], squares[part], leaf[columns], found)
    return rows, np.sqrt(squares)


def _leaves(queries: Points, references: Points) -> Iterator[tuple[Rows, Rows]]:
    """Yield the rows of the queries and of the references in each leaf of each tree."""
    root = np.arange(len(queries)), np.arange(len(references))
    if len(references) <= LEAF_SIZE * TREES:
        if len(references):
            yield root
        return
    rng, nodes = np.random.default_rng(0), [root] * TREES
    while nodes:
        asking, members = nodes.pop()
        if (leaves := round(len(members) / LEAF_SIZE)) < 2:
            yield asking, members
        elif len(asking):
            direction = np.subtract(*references[rng.choice(members, 2, replace=False)])
            heights = references.take(members, 0) @ direction
            cut = len(members) * (leaves // 2) // leaves
            order = np.argpartition(heights, cut)
            is_below = queries.take(asking, 0) @ direction < heights[order[cut]]
            nodes.append((asking[is_below], members[order[:cut]]))
            nodes.append((asking[~is_below], members[order[cut:]]))


def _closest(queries: Points, candidates: Points, count: int) -> tuple[Rows, Points]:
    """Return the rows of the closest candidates, in any order, and their squared distances."""
    squares = queries @ (-2 * candidates.T)
    squares += np.square(candidates).sum(1)
    count = min(count, len(candidates))
    columns, found = np.empty((len(queries), count), np.int64), np.empty_like(squares[:, :count])
    every_query = np.arange(len(queries))
    for rank in range(count):  # For a few neighbours, this is quicker than a partial sort.
        columns[:, rank] = squares.argmin(1)
        found[:, rank] = squares[every_query, columns[:, rank]]
        squares[every_query, columns[:, rank]] = np.inf
    return columns, (found + np.square(queries).sum(1, keepdims=True)).clip(0)


def _merged(rows: Rows, squares: Points, new_rows: Rows, found: Points) -> tuple[Rows, Points]:
    """Return the closest among the neighbours so far and some new ones, each of them once."""
    known = np.where(np.isfinite(squares), rows, -1)
    found[(new_rows[:, :, None] == known[:, None]).any(2)] = np.inf
    all_rows, all_squares = np.hstack([rows, new_rows]), np.hstack([squares, found])
    order = np.argsort(all_squares, axis=1, kind="stable")[:, : rows.shape[1]]
    return np.take_along_axis(all_rows, order, 1), np.take_along_axis(all_squares, order, 1)
