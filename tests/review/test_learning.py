"""The order learns from the answers, and the interval for what remains holds."""

from itertools import product

import numpy as np
import pytest

import labelmend
from labelmend.core.dataset import Box, Dataset, Sample
from labelmend.core.results import AuditResult
from labelmend.review.answers import recalibrate
from labelmend.review.apply import Review
from labelmend.review.decisions import SpotCheck
from labelmend.review.learning import Answer
from labelmend.review.ordering import ReviewOrder
from labelmend.review.remaining import remaining_errors
from labelmend.review.session import Session, Wish
from labelmend.review.settings import ReviewSettings
from reviews import CORNER, box_files, decision, missing, publish, ranking_of, saved, spurious
from support import MIDDLE, SHAPES, draw_shape, read, table, tiny_backbone, write


def order_of(labels, findings, seed=0):
    """Return the order of images that each have one box of these classes, and their numbers."""
    image = {"digest": "0", "width": 9, "height": 9, "fingerprint": "", "label_file": "a"}
    samples = [
        Sample(image=f"{n}.jpg", boxes=[Box(label=label, xyxy=MIDDLE)], **image)
        for n, label in enumerate(labels)
    ]
    dataset = Dataset(task="boxes", format="yolo", classes=[*"abcdefghij"], samples=samples)
    entries = ranking_of(dataset, findings)
    return ReviewOrder(entries, dataset, seed=seed), [int(e.image[:-4]) for e in entries]


def review(order, numbers, is_wrong, answers):
    """Answer so many images, and return their numbers."""
    seen = []
    for _ in range(answers):
        row, spot_check = order.next(np.ones(len(numbers), bool))
        order.record(row, Answer(int(is_wrong[numbers[row]]), spot_check=spot_check))
        order.learn()
        seen.append(numbers[row])
    return np.array(seen)


def test_a_kind_of_false_alarm_sinks_after_a_few_answers():
    findings = [spurious(n, 0.9) for n in range(50)] + [missing(n, 0.6) for n in range(50, 100)]
    seen = review(*order_of([0] * 100, findings), np.arange(100) >= 50, 50)
    assert list(seen[:5]) == [0, 1, 2, 3, 4] and (seen >= 50).sum() >= 38


def test_errors_that_no_finding_shows_are_followed_through_their_class():
    labels = np.arange(500) % 10
    seen = review(*order_of(labels, []), labels == 7, 100)
    assert (labels[seen] == 7).sum() >= 40  # the fixed ranking reaches 10 of the 50


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_the_interval_holds_whenever_a_review_stops_and_covers_unseen_errors(share):
    held = []
    for seed in range(20):
        is_wrong = np.random.default_rng(seed).random(300) < share
        order, numbers = order_of([0] * 300, [missing(n) for n in range(20)], seed)
        for _ in range(4):
            review(order, numbers, is_wrong, 25)
            left, interval = (is_wrong[numbers] & order.is_open).sum(), order.remaining()
            held.append(interval.low <= left <= interval.high)
        assert interval.checks >= 5 and interval.high - interval.low < interval.unreviewed
    assert np.reshape(held, (20, 4)).all(1).mean() >= 0.9


@pytest.mark.parametrize("forecast", [0.05, 0.5, 0.9])
def test_the_chance_that_any_interval_misses_is_at_most_a_tenth(forecast):
    """Add up every possible outcome of eight checks among 30 images."""
    check = SpotCheck(population=30, expected=forecast)
    paths = {
        path: remaining_errors([Answer(one, spot_check=check) for one in path], 30)
        for length in range(1, 9)
        for path in product((0, 1), repeat=length)
    }

    def chance_of_a_miss(path, left):
        if path and not paths[path].low <= left <= paths[path].high:
            return 1
        share = left / (30 - len(path))
        branches = ((1, share), (0, 1 - share)) if len(path) < 8 else ()
        return sum(p * chance_of_a_miss((*path, one), left - one) for one, p in branches if p)

    assert 0 < max(chance_of_a_miss((), total) for total in range(31)) <= 0.1


def test_clean_checks_narrow_the_interval_to_a_few_percent():
    order, numbers = order_of([0] * 2000, [])
    for _ in range(150):
        row, spot_check = order.draw_check(np.ones(len(numbers), bool))
        order.record(row, Answer(0, spot_check=spot_check))
    assert order.remaining().low == 0 and order.remaining().high < 0.03 * 2000


def test_a_review_that_is_started_again_keeps_what_it_has_learned(tmp_path):
    findings = [spurious(n, 0.7) for n in range(12)] + [missing(n, 0.6) for n in range(12, 16)]
    settings = ReviewSettings(results=str(publish(tmp_path, box_files(20, (40, 20)), findings)))
    session = Session(settings)
    for number in range(6):
        session.save(decision(session.dataset, f"{number}.jpg"))
    row, check = session.next(Wish(page="a", random=True))
    answer = decision(session.dataset, session.sample(row).image)
    session.save(answer.model_copy(update={"spot_check": check}))
    again = Session(settings)
    assert again.progress() == session.progress() and again.progress().remaining.checks == 1
    assert again.findings_of(again.next(Wish(page="a")).row)[0].kind == "missing"


def test_an_audit_is_recalibrated_but_not_by_the_datasets_own_decisions(tmp_path):
    dataset = read(tmp_path, box_files(20, (40, 20)))
    boxes = [("nut", MIDDLE), ("bolt", CORNER)]

    def recalibrated(source):
        findings = [spurious(n, 0.8) for n in range(10)] + [missing(n, 0.4) for n in range(10, 20)]
        decided = [decision(dataset, f"{n}.jpg", source=source) for n in range(6)]
        decided += [
            decision(dataset, f"{n}.jpg", source=source, boxes=boxes) for n in range(10, 16)
        ]
        result = AuditResult(ranking=ranking_of(dataset, findings), classes=[], quality={})
        recalibrate(result, review := Review(decided, dataset))
        return {entry.image: entry for entry in review.remove_rejected(result).ranking}

    entries = recalibrated("a.json")
    assert list(entries)[6:14] == [f"{n}.jpg" for n in (16, 17, 18, 19, 6, 7, 8, 9)]
    assert entries["19.jpg"].findings[0].score > 0.5 > entries["9.jpg"].findings[0].score
    assert entries["9.jpg"].reason == "possibly no nut"
    assert [entries[image].score for image in ("10.jpg", "0.jpg")] == [1, 0]
    assert recalibrated("")["9.jpg"].score == 0.8


def test_a_later_audit_learns_and_trains_no_fold(tmp_path):
    files = {f"{SHAPES[n % 3]}/{n}.png": draw_shape(n)[0] for n in range(30)}
    data, options = write(tmp_path / "data", files), {"backbone": tiny_backbone(tmp_path)}
    options |= {"folds": 2, "effort": "quick"}
    labelmend.audit(data, tmp_path / "first", **options)
    dataset = read(data)
    balls = [image for image in files if image.startswith("ball")]
    decided = [decision(dataset, image, cells={"label": ["cone"]}) for image in balls[:5]]
    decided += [decision(dataset, image) for image in files if image not in balls][:8]
    decided[0].spot_check = SpotCheck(population=30, expected=0.2)
    file = saved(tmp_path / "decisions.json", *decided)
    summary = labelmend.audit(data, tmp_path / "second", decisions=file, **options)
    assert summary.counts.trained_models == 0
    assert {row["image"] for row in table(tmp_path / "second/ranking.csv")[:10]} == set(balls)
    assert "answers about 13 images" in summary.notes[-2] and "17 unreviewed" in summary.notes[-1]
    assert Session(ReviewSettings(results=str(tmp_path / "second"))).progress().reviewed == 13
