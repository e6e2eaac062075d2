"""Carry foreign images through a run: from the embedding of each shard to the results."""

import numpy as np
from safetensors.numpy import load, save

from labelmend.active.scoring import vectors_of
from labelmend.core.dataset import Finding
from labelmend.core.results import AuditResult
from labelmend.data.outliers import MIN_IMAGES, find_outliers
from labelmend.models.vectors import Vectors
from labelmend.steps.run import Run

SMALL_GRID = 8
"""Tasks that have no vector for a whole image get one from a view of this many tokens a side."""
LAST_CLASS_TOKEN = 1
"""The part of an image's vectors that says most about what it shows."""


def image_vectors(run: Run) -> Vectors | None:
    """Return the vectors of whole images, or None if the run does without them."""
    settings, samples = run.settings, run.dataset.samples
    if settings.predictions or settings.detector:  # These runs never load the backbone.
        return None
    if run.dataset.task == "classes":
        return vectors_of(run)
    return Vectors(samples, SMALL_GRID, settings.shards) if len(samples) >= MIN_IMAGES else None


def pack_vectors(run: Run, shard: int) -> bytes:
    """Return a shard's vectors, for the task that splits the folds and cannot read the cache."""
    samples = [run.dataset.samples[row] for row in _rows_of_shards(run)[shard]]
    if not (samples and (vectors := image_vectors(run))):
        return b""
    tokens = vectors.load(samples, run.features)[:, LAST_CLASS_TOKEN]
    return save({"shard": np.array([shard]), "vectors": np.ascontiguousarray(tokens)})


def outliers_in(run: Run, packed: list[bytes]) -> list[Finding]:
    """Return the dataset's foreign images, given what `pack_vectors` returned for each shard."""
    if not (shards := [load(content) for content in packed if content]):
        return []
    rows_of = _rows_of_shards(run)
    rows = [row for shard in shards for row in rows_of[shard["shard"].item()]]
    vectors = np.concatenate([shard["vectors"] for shard in shards])
    return find_outliers(run.dataset.samples, vectors[np.argsort(rows)])


def add_outliers(result: AuditResult, outliers: list[Finding], run: Run) -> None:
    """Add the outliers to a result. Among class labels, they take the place of a wrong class."""
    result.outliers = outliers
    if run.dataset.task != "classes":
        return
    finding_of = {finding.image: finding for finding in outliers}
    for entry in result.ranking:
        if finding := finding_of.get(entry.image):
            entry.findings, entry.score, entry.reason = [], finding.score, finding.detail
    result.ranking.sort(key=lambda entry: -entry.score)


def _rows_of_shards(run: Run) -> list[list[int]]:
    rows: list[list[int]] = [[] for _ in range(run.settings.shards)]
    for row, sample in enumerate(run.dataset.samples):
        rows[sample.shard(run.settings.shards)].append(row)
    return rows
