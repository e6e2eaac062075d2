"""The error bound holds on the delivered auto-labels, whatever people do between rounds.

In each story the model is wrong on more of what could be delivered than the bound allows, and
its confidence does not show where.
"""

import numpy as np
import pytest
from select_simulation import Project

MAX_ERROR, RISK = 0.1, 0.1
SIZE, BUDGET, RUNS = 400, 50, 30
OPTIONS = {"max_error": MAX_ERROR, "bound_confidence": 1 - RISK, "random_share": 0.9}


def many_rounds(project, error):
    """Each round's model makes other errors, so each is a new chance to be lucky."""
    project.label(project.select(30))
    for _ in range(10):
        project.make_errors(error)
        project.label(project.select(4))


def small_pool(project, error):
    project.present[100:] = False
    project.make_errors(error, project.present)
    project.label(project.select(40))
    project.select(0)


def easy_images_labelled_unasked(project, error):
    hard = np.arange(SIZE) % 4 == 0
    project.make_errors(error, hard)
    project.label(project.select(4 * BUDGET))
    project.label(~hard)
    project.select(0)


def easy_images_deleted(project, error):
    hard = np.arange(SIZE) % 4 == 0
    project.make_errors(error, hard)
    project.label(project.select(4 * BUDGET))
    project.present = hard | project.labels.astype(bool)
    project.select(0)


def easy_auto_labels_copied(project, error):
    hard = np.arange(SIZE) % 4 == 0
    project.make_errors(error, hard)
    project.label(project.select(4 * BUDGET))
    project.select(0)
    project.auto_labels = {r: label for r, label in project.auto_labels.items() if not hard[r]}
    project.copy_auto_labels()
    project.select(0)


def hard_images_added(project, error):
    project.present[SIZE // 2 :] = False
    project.make_errors(2 * error, ~project.present)
    project.label(project.select(BUDGET))
    project.present[:] = True
    project.label(project.select(5))
    project.select(0)


def hard_images_skipped(project, error):
    project.make_errors(error)
    for _ in range(2):
        asked = project.select(BUDGET)
        project.label(asked[~project.wrong[asked]])
    project.select(0)


def hard_images_deleted_when_asked(project, error):
    project.make_errors(error)
    asked = project.select(BUDGET)
    project.label(asked[~project.wrong[asked]])
    project.present[asked[project.wrong[asked]]] = False
    project.select(0)


def only_the_top_labelled(project, error):
    project.make_errors(error)
    for _ in range(3):
        project.label(project.select(BUDGET)[: project.rng.integers(10, 40)])
    project.select(0)


STORIES = [
    many_rounds,
    small_pool,
    easy_images_labelled_unasked,
    easy_images_deleted,
    easy_auto_labels_copied,
    hard_images_added,
    hard_images_skipped,
    hard_images_deleted_when_asked,
    only_the_top_labelled,
]


def play_out(story, error, seed):
    story(project := Project(SIZE, seed, **OPTIONS), error)
    return project


@pytest.mark.parametrize("story", STORIES)
def test_the_bound_is_broken_no_more_often_than_it_says(story):
    broken = sum(play_out(story, 1.25 * MAX_ERROR, seed).broken for seed in range(RUNS))
    assert broken <= RISK * RUNS


@pytest.mark.parametrize("story", STORIES)
def test_a_model_without_errors_still_auto_labels(story):
    assert play_out(story, 0, seed=0).delivered >= 30
