"""Errors of whole classes, and the weight of a second opinion, on made-up logits."""

import numpy as np
import pytest

from labelmend.tasks import agreement
from labelmend.tasks.class_errors import find_class_errors, is_typo

NAMES = ["apple", "banana", "cherry", "grape", "lemon", "mango"]
TRUE = np.repeat(range(len(NAMES)), 60)


def logits_for(classes, seed=0):
    """Return calibrated logits of a model that mostly sees these classes, and likes some names."""
    rng = np.random.default_rng(seed)
    noise = 2.5 * rng.normal(size=(len(classes), len(NAMES)))
    return 2.5**2 * np.eye(len(NAMES))[classes] + noise + np.arange(len(NAMES))


def errors_in(given, seen=TRUE, names=NAMES):
    """The fold models have learned the given labels, so they dispute none."""
    errors = find_class_errors(names, given, 9.0 * np.eye(len(NAMES))[given], logits_for(seen))
    return {(names[error.given], names[error.proposed]): error for error in errors}


def test_right_labels_have_no_class_error():
    assert not errors_in(TRUE)


def test_a_class_that_always_got_another_name_is_found_member_by_member():
    given = np.where(TRUE == 5, 0, TRUE)
    [(pair, error)] = errors_in(given).items()
    assert pair == ("apple", "mango")
    is_flagged, is_wrong = error.probabilities > 0.5, TRUE[error.rows] == 5
    assert (is_flagged == is_wrong).mean() > 0.9
    assert error.probabilities[is_flagged].mean() <= is_wrong[is_flagged].mean()


def test_a_whole_class_that_looks_like_an_unused_one_is_left_to_a_person():
    """Its name may be a cryptic way to say the same."""
    seen = np.where(TRUE == 0, 5, TRUE)[TRUE < 5]
    error = errors_in(TRUE[TRUE < 5], seen)["apple", "mango"]
    assert np.median(error.probabilities) > 0.5 and error.probabilities.max() < 0.7


def test_two_classes_that_swapped_names_are_found():
    given = np.array([1, 0, 2, 3, 4, 5])[TRUE]
    assert set(errors_in(given)) == {("apple", "banana"), ("banana", "apple")}


def test_a_name_that_misleads_the_pretrained_model_changes_nothing():
    """It takes every apple for a banana, but the labelled bananas look different."""
    assert not errors_in(TRUE, seen=np.where(TRUE == 0, 1, TRUE))


@pytest.mark.parametrize(("looks_alike", "expected"), [(True, [(5, 4)]), (False, [])])
def test_a_typo_must_also_look_like_the_class_that_it_misspells(looks_alike, expected):
    names, given = [*NAMES[:5], "lemno"], TRUE[:-50]
    predicted = np.where((given == 5) & looks_alike, 4, given)
    errors = find_class_errors(names, given, np.eye(len(names))[predicted], None)
    assert [(error.given, error.proposed) for error in errors] == expected


@pytest.mark.parametrize("pair", ["spices/spicesw", "truck/trcuk", "red car/red cars", "lamp/lump"])
def test_one_slip_is_a_typo(pair):
    assert is_typo(*pair.split("/")) and is_typo(*pair.split("/")[::-1])


@pytest.mark.parametrize(
    "pair", ["typical/atypical", "grade 1/grade 2", "type a/type b", "cat/car", "male/female", "/"]
)
def test_names_that_differ_on_purpose_are_no_typo(pair):
    assert not is_typo(*pair.split("/"))


def test_a_name_that_says_nothing_earns_no_weight():
    logits = logits_for(TRUE)
    logits[:, :2] = np.random.default_rng(1).normal(size=(len(TRUE), 2))
    logits[TRUE == 1, 1] -= 9
    weights = agreement.class_weights(logits - logits.mean(0), TRUE)
    assert weights[1] == 0 and weights[0] < weights[2:].min() and weights[2:].min() > 0.9


def test_only_a_model_that_agrees_with_the_labels_is_worth_asking():
    shuffled = np.random.default_rng(0).permutation(TRUE)
    assert agreement.is_worth_asking(logits_for(TRUE), TRUE)
    assert not agreement.is_worth_asking(logits_for(TRUE), shuffled)
