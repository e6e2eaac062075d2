"""Estimate which unmatched detections are objects that a person overlooked.

This is positive-unlabelled learning. The labelled objects are the positives, and the unmatched
detections are a mixture of overlooked objects and false detections. People do not skip objects at
random: they skip the less clear and the half hidden. So the overlooked objects are modelled as the
labelled ones, shifted in those two directions. If they were not, the mixture would take every
difference between the two as proof that the detections are false.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from labelmend.core.geometry import Floats

OVERLAP_EDGES = (0.2, 0.45, 0.6)
"""Detections are grouped by their overlap with a label, since most false ones lie on a label.

The arrays below have an entry for each of the four groups.
"""
OVERLOOKED_MEANS = np.array([-1.1, -1.5, -1.5, -1.5])
"""The mean clarity of overlooked objects, in standard deviations of the labelled ones."""
HIGHEST_FALSE_MEANS = np.array([-2.2, -2.4, -1, -1])
"""A false box on part of a labelled object, or on two of them, may look as clear as a real one."""
HIDDEN_ODDS = np.array([1, 1.2, 2.5, 2.5])
"""How much more often an object is overlooked than one that stands free."""
PRIOR_LABELLED = np.array([8, 2, 1, 1])
PRIOR_OVERLOOKED, PRIOR_FALSE = 0.5, 3
"""Counts that are added to those of the labelled objects, the overlooked and the false."""
PRIOR_SPREAD_COUNT = 10
"""False detections are expected to have a spread of 1, as firmly as if seen in this many."""
FULL_GAP = 5
"""Those means hold where background lies this far below the labelled objects. A weaker model's
false detections lie closer to them, so both sets of means shrink in step with its gap."""
CLEAR_LEVELS = np.array([0, 0.5, 1])
"""The detections above each of these clarities limit the number of overlooked objects."""
MIN_CLARITY = -6
ROUNDS = 150


def overlooked_probabilities(
    clarity: Floats, overlaps: Floats, labelled_overlaps: Floats, background_clarity: float
) -> Floats:
    """Return the probability that each unmatched detection is a real object.

    Args:
        clarity: How clearly each detection shows an object. The labelled objects have a mean of 0
            and a standard deviation of 1.
        overlaps: How much of each lies on a labelled box, or of such a box on it, from 0 to 1.
        labelled_overlaps: The same for each labelled object and the other labels of its image.
        background_clarity: The mean clarity of boxes on the background.
    """
    clarity, groups = clarity.clip(MIN_CLARITY), np.digitize(overlaps, OVERLAP_EDGES)
    count = len(OVERLAP_EDGES) + 1
    labelled = np.bincount(np.digitize(labelled_overlaps, OVERLAP_EDGES), minlength=count)
    shares = (labelled + PRIOR_LABELLED) * HIDDEN_ODDS
    unit = np.clip(-background_clarity / FULL_GAP, 0, 1)
    real_means, highest_means = unit * OVERLOOKED_MEANS, unit * HIGHEST_FALSE_MEANS
    shares = shares / shares.sum()
    real_density = shares[groups] * norm.pdf(clarity, real_means[groups])
    # Some overlooked objects are very clear, so the very clear detections limit their number.
    # Without this limit, the real component could take over any bump among the false detections.
    clear_counts = (clarity[:, None] > CLEAR_LEVELS).sum(0) + 1
    clear_shares = shares @ norm.sf(CLEAR_LEVELS, real_means[:, None])
    most_real = ((clear_counts + np.sqrt(clear_counts)) / clear_shares).min()

    is_real = expit(clarity - (real_means + highest_means)[groups] / 2)
    for _ in range(ROUNDS):  # This is expectation maximisation.
        is_false = 1 - is_real
        sizes = np.bincount(groups, is_false, count)
        totals = np.bincount(groups, is_false * clarity, count) + PRIOR_FALSE * highest_means
        means = np.minimum(totals / (sizes + PRIOR_FALSE), highest_means)[groups]
        squares = np.bincount(groups, is_false * (clarity - means) ** 2, count)
        spreads = np.sqrt((squares + PRIOR_SPREAD_COUNT) / (sizes + PRIOR_SPREAD_COUNT))[groups]
        # Far below its mean the density is kept level, or the least clear might come out as real.
        false_density = norm.pdf(np.maximum(clarity, means - spreads), means, spreads)
        as_real = min(is_real.sum() + PRIOR_OVERLOOKED, most_real) * real_density
        is_real = as_real / (as_real + (sizes + PRIOR_FALSE)[groups] * false_density + 1e-300)
    return np.asarray(is_real)
