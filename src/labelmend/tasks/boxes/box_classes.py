"""Judge the class of each box, by all classifiers together and by errors of whole classes."""

import numpy as np
from scipy.special import log_softmax, softmax

from labelmend.core.geometry import Floats
from labelmend.tasks import agreement
from labelmend.tasks.boxes.noisy_ensemble import fit_noisy_ensemble
from labelmend.tasks.boxes.predictions import ClassLogProbabilities
from labelmend.tasks.boxes.sided_classes import Placed, SidedPair, confused_pairs
from labelmend.tasks.class_errors import centred, find_class_errors
from labelmend.tasks.label_noise import Indices


class BoxClasses:
    """The class-noise model of a dataset's boxes.

    Args:
        names: The names of the classes.
        given: The class of each label.
        log_probabilities: [labels, classifiers, classes], from models that did not see the labels.
        name_logits: [labels, classes], from a pretrained classifier, if one was asked.
        weights: The probability that each label's box fits an object, and so says what it is.
        placed: Each label among the others of its image.
        images: The number of each label's image.

    Attributes:
        alternatives: [labels, classes]: the probability of each true class but the given one.
        in_group: For each label, whether that rests on an error of its whole class.
        typos: The classes whose names are typos of others.
        sided_pairs: The classes that are told apart by a side, such as left and right ones.
    """

    def __init__(
        self,
        names: list[str],
        given: Indices,
        log_probabilities: Floats,
        name_logits: Floats | None,
        weights: Floats,
        placed: list[Placed],
        images: Indices,
    ) -> None:
        if name_logits is not None:
            logits = centred(name_logits, given)
            by_name = log_softmax(logits * agreement.class_weights(logits, given), 1)
            log_probabilities = np.concatenate([log_probabilities, by_name[:, None]], 1)
        self._ensemble = fit_noisy_ensemble(log_probabilities, given, weights)
        probabilities = self._ensemble.probabilities(log_probabilities)
        self.sided_pairs = [
            pair
            for classes in confused_pairs(given, images, probabilities)
            if (pair := SidedPair.fit(classes, placed, given, images, probabilities))
        ]
        self.alternatives = self._ensemble.alternatives(probabilities, given)
        self.in_group, self.typos = np.zeros(len(given), bool), set[int]()
        blended = log_softmax(self._ensemble.weights @ log_probabilities, 1)
        for error in find_class_errors(names, given, blended, name_logits):
            self.in_group[error.apply_to(self.alternatives)] = True
            self.typos |= {error.given} if error.is_typo else set()

    def probabilities(self, log_probabilities: ClassLogProbabilities, placed: Placed) -> Floats:
        """Return the probability of each class for an object that has no label."""
        weights = self._ensemble.weights[: len(log_probabilities)]
        probabilities = np.asarray(softmax(weights @ np.array(log_probabilities)))
        for pair in self.sided_pairs:
            if probabilities.argmax() in pair.classes:
                pair.correct(probabilities, placed)
        return probabilities
