"""What a round asks for and remembers, on a made-up pool."""

import json

import numpy as np
import pytest
from select_simulation import COLUMN, Project

from labelmend.active import record
from labelmend.active.pool_state import PoolState, Snapshot
from labelmend.active.round import RANDOM, RANDOM_AGAIN
from labelmend.core.settings import Settings
from labelmend.core.stored import load_versioned
from labelmend.storage.stores import open_store
from support import ROOT

LOOSE = {"max_error": 0.2, "random_share": 0.5}


def answered_once(**options):
    project = Project(300, 0, **LOOSE | options)
    project.label(project.select(80))
    return project


def test_a_run_that_asks_for_nothing_leaves_the_pending_round_waiting():
    project = answered_once()
    pending = project.select(20)
    for _ in range(2):
        assert len(project.select(0)) == 0
        assert [int(pick.image) for pick in project.outcome.waiting] == pending.tolist()
        assert project.auto_labels and not project.auto_labels.keys() & {*pending}
    assert project.select(20).tolist() == pending.tolist()

    before = project.column.sample
    project.label(pending)
    project.select(0)
    assert project.column.sample == before + 10 and not project.outcome.waiting


def test_repeating_a_run_spends_no_more_risk_and_the_shares_never_reach_one():
    project = answered_once()
    project.select(4), project.select(4)
    assert len(project.record.tests) == 1
    for budget in (4, 0, 4, 0) * 5:
        project.confidence **= 1.01
        project.label(project.select(budget))
    shares = [test.risk_share for test in project.record.tests]
    assert len(shares) == 21 and sum(shares) < 1


def test_a_run_without_budget_gets_more_risk_only_before_its_data_was_tested():
    project = answered_once()
    pending = project.select(4)
    project.confidence **= 1.01
    project.select(0)
    project.label(pending)
    project.select(0)
    assert [test.final for test in project.record.tests] == [False, False, True]


@pytest.mark.parametrize("renamed", [{}, {"+ve": "yes", "-ve": "no"}, {"+ve": "-ve", "-ve": "+ve"}])
def test_copied_auto_labels_are_not_peoples_even_if_escaped_or_renamed(renamed):
    project = answered_once(classes=("+ve", "-ve"))
    project.select(0)
    project.copy_auto_labels(lambda label: f"'{label}")
    corrected, *copied = project.auto_labels
    project.labels[corrected] = project.classes[1 - project.truth[corrected]]
    if renamed:
        project.labels[:] = [cell and renamed[cell.lstrip("'")] for cell in project.labels]
    project.select(0)
    assert len(copied) > 100 and not project.state.labelled[copied].any()
    if "-ve" not in renamed.values():  # After a swap, a correction reads as the auto-label did.
        assert project.state.labelled[corrected]


def test_any_prefix_of_the_list_holds_its_share_of_the_random_sample():
    project = Project(3000, 0)
    asked = project.select(200)
    project.label(asked[:80])
    project.select(0)
    assert project.column.sample == 20 and not project.auto_labels
    assert "Further random labels needed" in project.column.obstacles[-1]
    assert "were asked for earlier have no label" in project.column.obstacles[0]

    for _ in range(9):
        project.label(project.select(200)[:40])
    project.select(0)
    assert project.auto_labels


def test_a_skipped_image_of_the_sample_is_named_and_asked_for_once_more():
    project = Project(300, 0, max_error=0.2, random_share=1)
    skipped, *others = project.select(40)
    project.label(others)
    skipped_again, *others = project.select(5)
    assert skipped_again == skipped
    assert [pick.reason for pick in project.outcome.picks] == [RANDOM_AGAIN, *[RANDOM] * 4]
    assert "skipped count as errors: 1" in project.column.obstacles[0]
    project.label(others)
    assert skipped not in project.select(5)


def test_a_weak_model_is_named_as_the_obstacle_once_the_sample_is_full():
    project = Project(2000, 0, max_error=0.5, random_share=1)
    project.make_errors(0.9)
    for _ in range(3):
        project.label(project.select(100))
    project.select(0)
    assert "the model must improve" in project.column.obstacles[-1]


def test_errors_of_low_confidence_count_in_the_labels_needed():
    project = Project(3000, 0, random_share=1)
    project.wrong = project.confidence < 0.65
    project.label(project.select(80))
    project.select(1)
    needed = project.column.more_needed
    assert not project.auto_labels and needed > 15
    project.label(project.select(2 * needed))
    project.select(1)
    assert project.auto_labels


def test_a_new_sample_begins_when_too_much_of_the_old_one_is_deleted():
    project = answered_once()
    project.present = ~project.labels.astype(bool) | (project.truth == 0)
    project.label(project.select(80))
    assert "A new random sample begins" in project.outcome.notes[0] and not project.auto_labels
    project.select(0)
    assert project.auto_labels and not project.outcome.notes


def test_each_strategy_chooses_by_its_own_rule():
    project = Project(300, 0, max_error=0)
    project.loss = project.rng.random(300)
    chosen = {s: project.select(10, strategy=s) for s in ("margin", "loss", "random", "auto")}
    assert chosen["margin"].tolist() == np.argsort(project.confidence)[:10].tolist()
    assert chosen["loss"].tolist() == np.argsort(-project.loss)[:10].tolist()
    assert len({frozenset(rows) for rows in chosen.values()}) == 4

    def widest_gap(rows):
        """The images lie on a circle, each at the angle of its number."""
        angles = np.sort(rows % (2 * np.pi))
        return np.diff(angles, append=angles[0] + 2 * np.pi).max()

    assert widest_gap(chosen["auto"]) < 1 < widest_gap(chosen["random"])
    project.confidence = project.confidence[::-1]
    assert project.select(10, strategy="random").tolist() == chosen["random"].tolist()


def test_the_loss_strategy_also_auto_labels_by_predicted_loss():
    project = answered_once(strategy="loss", random_share=1)
    project.loss = project.rng.random(300)
    project.wrong = project.loss > 0.7
    project.select(0)
    assert len(project.auto_labels) > 100 and project.loss[list(project.auto_labels)].max() < 0.9


def test_labels_in_another_column_do_not_set_the_pool_apart_from_the_sample():
    keys, settings = list("abcdefgh"), Settings(data="d", out="o", budget=4, random_share=1)
    snapshot = Snapshot("", keys, np.ones(8, bool), {"full": ["x"] * 8, COLUMN: [None] * 8})
    state = PoolState(snapshot, record.Record(seed=0), settings)
    assert len(state.draw(4)) == 4 and not state.in_training_set.any()


@pytest.mark.parametrize("file", ["rounds-1.json", "rounds-2.json"])
def test_records_of_every_format_open_whole(file):
    stored = open_store(str(ROOT / "tests/stored"))
    content = json.loads(stored.read(file))
    keys = set(content["rounds"][0]["asked"])
    assert record.load([(stored, file)], keys, keys).model_dump(exclude_unset=True) == content


def test_a_record_of_format_1_goes_on_with_a_new_sample():
    content = (ROOT / "tests/stored/rounds-1.json").read_bytes()
    earlier = load_versioned(record.Record, content, "rounds.json")
    earlier.rounds.pop()
    answered, auto_labels = earlier.rounds[0].asked, earlier.rounds[1].auto_labels["shape"]
    labels = dict.fromkeys(answered, "ball") | {k: given[0] for k, given in auto_labels.items()}
    keys = list(dict.fromkeys([*earlier.asked(), *labels, "new"]))
    snapshot = Snapshot("", keys, np.ones(len(keys), bool), {"shape": [*map(labels.get, keys)]})
    state = PoolState(snapshot, earlier, Settings(data="d", out="o", budget=4))
    assert state.keys_of(state.labelled) == answered and state.keys_of(state.pool) == ["new"]
    assert not state.in_calibration_set.any() and "A new random sample" in state.notes[0]
    assert [keys[row] for row in state.finish([])] == earlier.rounds[1].asked
    assert earlier.format_version == 2
