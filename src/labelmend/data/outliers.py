"""Find the images that are foreign to a dataset, from a vector for each image.

The typical images of the dataset and of each class belong to it, and so does any image that is
close to some that belong. What this never reaches is foreign. So a few foreign images cannot vouch
for each other, and a class that looks unlike all others is not foreign.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from labelmend.core.dataset import Finding, Sample, rarest_first
from labelmend.data.pairs import batches

MIN_IMAGES = 50
"""Fewer images do not show what is typical."""
MAX_REFERENCES = 4000
"""Images are compared with at most this many others, so the time grows only linearly."""
NEIGHBOURS = 3
MIN_DISTANCE = 0.5
"""An image within this cosine distance of its neighbours is never foreign."""
USUAL_SHARE, MARGIN = 0.9, 0.3
"""The limit lies MARGIN of the way to 1 from the USUAL_SHARE quantile of all distances."""
CLUSTER_SHARE = 0.04
"""A cluster of this share of the images belongs to the dataset, whatever its labels."""
FOREIGN = "it does not look like the rest of the dataset"
Vectors = NDArray[np.floating]
Flags = NDArray[np.bool_]


def find_outliers(samples: list[Sample], vectors: Vectors) -> list[Finding]:
    """Return a finding for each foreign image, the most foreign first.

    Its score is the image's cosine distance from the closest images that belong to the dataset.

    Args:
        samples: The images with their labels, some of which may be wrong.
        vectors: [samples, width], in which similar images point in similar directions.
    """
    row_of = {sample.digest: row for row, sample in enumerate(samples)}
    if len(row_of) < MIN_IMAGES:
        return []
    by_digest = [samples[row_of[digest]] for digest in sorted(row_of)]
    chosen = rarest_first(by_digest, lambda sample: sample.class_ids or {-1})[:MAX_REFERENCES]
    references = _unit(vectors[[row_of[sample.digest] for sample in chosen]])
    belongs, limit = _members(chosen, references)

    members = references[belongs]
    known = {sample.digest for sample, flag in zip(chosen, belongs, strict=True) if flag}
    others = [row for row, sample in enumerate(samples) if sample.digest not in known]
    findings = []
    for part in batches(len(others)):
        distances = _mean_of_closest(1 - _unit(vectors[others[part]]) @ members.T)
        for row, distance in zip(others[part], distances.tolist(), strict=True):
            if distance >= limit:
                image, score = samples[row].image, min(1, distance)
                findings.append(
                    Finding(image=image, kind="outlier", score=score, file=image, detail=FOREIGN)
                )
    return sorted(findings, key=lambda finding: -finding.score)


def _members(samples: list[Sample], vectors: Vectors) -> tuple[Flags, float]:
    """Return which of the images belong to the dataset, and the distance that counts as close."""
    distances = 1 - vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    usual = float(np.quantile(_mean_of_closest(distances), USUAL_SHARE))
    limit = max(MIN_DISTANCE, usual + MARGIN * (1 - usual))

    belongs = np.zeros(len(samples), bool)
    rows_of_class = defaultdict(list)
    for row, sample in enumerate(samples):
        for label in sample.class_ids:
            rows_of_class[label].append(row)
    for rows in map(np.array, [range(len(samples)), *rows_of_class.values()]):
        typicality = vectors[rows] @ vectors[rows].mean(0)
        belongs[rows[typicality >= np.median(typicality)]] = True
    while not belongs.all():
        outside = np.flatnonzero(~belongs)
        reached = outside[_mean_of_closest(distances[np.ix_(outside, belongs)]) < limit]
        if not len(reached):
            _, clusters = connected_components(distances[np.ix_(outside, outside)] < limit)
            sizes = np.bincount(clusters)[clusters]
            belongs[outside] = sizes >= max(CLUSTER_SHARE * len(samples), 2 * NEIGHBOURS)
            break
        belongs[reached] = True
    return belongs, limit


def _mean_of_closest(distances: Vectors) -> Vectors:
    return np.asarray(np.partition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS].mean(1))


def _unit(vectors: Vectors) -> Vectors:
    vectors = vectors.astype(np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6))
