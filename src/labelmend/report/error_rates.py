"""Estimate the share of wrongly labelled images for each annotator, or any other metadata value.

An image's probability of error was fitted to the whole dataset, so the mean over some images is
drawn towards the overall rate. The rate of highest likelihood is not, but it mistakes images that
are hard to judge for wrong ones. The interval covers those of both estimates, and is then widened
because the probabilities are themselves not exact.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import betaincinv, expit, logit

from labelmend.core.dataset import Dataset
from labelmend.core.results import AuditResult, ImageScore

MAX_COLUMNS = 20
MAX_VALUES = 50
"""Of a column with more values, numbers become quartiles, and the commonest texts are kept."""
MIN_IMAGES = 5
"""A value with fewer judged images gets no rate."""
TAIL = 0.025
LIKELIHOOD_DROP = 1.92
"""Half of the 95th percentile of chi-squared with one degree of freedom."""
LOG_ODDS_MARGIN, SHARE_MARGIN = 0.3, 0.01
MAX_EVIDENCE = 7
"""One image changes the log-odds of an error by at most this much."""
RATES = np.linspace(0.001, 0.999, 500)
Floats = NDArray[np.float64]


class ErrorRate(BaseModel):
    """How often the images with one value of a metadata column have a wrong label."""

    column: str
    value: str
    images: int
    flagged_images: int
    rate: float
    """The expected share of those images that have at least one wrong or missing label."""
    low: float
    high: float
    """The ends of the 95% interval of that share."""


def metadata_values(dataset: Dataset) -> dict[str, dict[str, str]]:
    """Return each image's value in the metadata columns and the split, with numbers in ranges."""
    columns = dict(dataset.metadata)
    if "split" not in map(str.casefold, columns):
        columns["split"] = {sample.image: sample.split for sample in dataset.samples}
    return {name: _in_quartiles(cells) for name, cells in columns.items()}


def error_rates(dataset: Dataset, result: AuditResult) -> list[ErrorRate]:
    """Return the rates by each column that divides the images, the highest of a column first."""
    entries = {entry.image: entry for entry in result.ranking if entry.judged}
    labelled = [s.image for s in dataset.samples if s.trainable and s.image in entries]
    if result.too_weak or not labelled:
        return []
    probabilities = {image: _error_probability(entries[image]) for image in labelled}
    overall = float(np.mean(list(probabilities.values())))
    flagged = {finding.image for finding in result.likely_errors()}

    def rate_of(column: str, value: str, images: list[str]) -> ErrorRate:
        theirs = np.array([probabilities[image] for image in images])
        low, high = interval(theirs, overall)
        return ErrorRate(
            column=column,
            value=value,
            images=len(images),
            flagged_images=len(flagged.intersection(images)),
            rate=round(theirs.mean(), 4),
            low=round(low, 4),
            high=round(high, 4),
        )

    by_column = []
    for column, cells in metadata_values(dataset).items():
        images_of = defaultdict(list)
        for image in filter(cells.__contains__, labelled):
            images_of[cells[image]].append(image)
        commonest = sorted(images_of.items(), key=lambda item: -len(item[1]))[:MAX_VALUES]
        rates = [rate_of(column, *item) for item in commonest if len(item[1]) >= MIN_IMAGES]
        if len(rates) > 1:
            by_column.append(sorted(rates, key=lambda rate: -rate.rate))
    return [rate for rates in by_column[:MAX_COLUMNS] for rate in rates]


def interval(probabilities: Floats, overall: float) -> tuple[float, float]:
    """Return the 95% interval of the share of wrong images.

    Args:
        probabilities: For each of some images, the probability that it is labelled wrongly.
        overall: The mean of those probabilities over the whole dataset.
    """
    wrong, count = probabilities.sum(), len(probabilities)
    low = betaincinv(max(wrong, 1e-9), count - wrong + 1, TAIL)  # as Clopper and Pearson's
    high = betaincinv(wrong + 1, max(count - wrong, 1e-9), 1 - TAIL)

    evidence = logit(probabilities) - logit(np.clip(overall, RATES[0], RATES[-1]))
    levels, counts = np.unique(
        evidence.clip(-MAX_EVIDENCE, MAX_EVIDENCE).round(1), return_counts=True
    )
    likelihoods = np.log1p(np.outer(RATES, np.expm1(levels))) @ counts
    likely = RATES[likelihoods > likelihoods.max() - LIKELIHOOD_DROP]

    low = expit(logit(min(low, likely[0])) - LOG_ODDS_MARGIN) - SHARE_MARGIN
    high = expit(logit(max(high, likely[-1])) + LOG_ODDS_MARGIN) + SHARE_MARGIN
    return max(0.0, float(low)), min(1.0, float(high))


def difference_sentences(rates: list[ErrorRate]) -> list[str]:
    """Return a sentence for each column in which one value is clearly worse than another."""
    by_column = defaultdict(list)
    for rate in rates:
        by_column[rate.column].append(rate)
    sentences = []
    for column, its_rates in by_column.items():
        worst = max(its_rates, key=lambda rate: rate.low)
        best = min(its_rates, key=lambda rate: rate.high)
        if worst.low > best.high:
            sentences.append(
                f"Errors depend on {column}: {worst.low:.0%} to {worst.high:.0%} of the images are"
                f" wrong for {worst.value}, and {best.low:.0%} to {best.high:.0%} for {best.value}."
            )
    return sentences


def _error_probability(entry: ImageScore) -> float:
    """Return the probability that any of an image's labels is wrong or missing."""
    listed = [finding.score for finding in entry.findings]
    unlisted = max(0.0, entry.expected_errors - sum(listed))
    return float(np.clip(1 - np.prod(np.subtract(1, listed)) * np.exp(-unlisted), 0, 1))


def _in_quartiles(cells: dict[str, str]) -> dict[str, str]:
    """Return the cells with ranges in place of numbers, if they hold many different numbers."""
    if len(set(cells.values())) <= MAX_VALUES:
        return cells
    try:
        numbers = np.array(list(cells.values()), float)
    except ValueError:
        return cells
    ends = np.unique(np.quantile(numbers, [0.25, 0.5, 0.75, 1], method="lower"))
    quartiles, names = np.searchsorted(ends, numbers), {}
    for quartile in np.unique(quartiles):
        members = numbers[quartiles == quartile]
        names[quartile] = f"{members.min():.10g} to {members.max():.10g}"
    return {image: names[quartile] for image, quartile in zip(cells, quartiles, strict=True)}
