"""Print how a review goes when a simulated reviewer answers from a case's key.

Usage: review.py DATA CACHE
       review.py --results CASE RESULTS [CASE RESULTS ...]

DATA is as for run.py. The first form makes and audits the cases, and keeps features in CACHE. The
second takes cases that have been made and audited already. REVIEWS in the environment sets the
number of simulated reviews of each case, which is 100 by default.
"""

import json
import os
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from run import FIRST_SEED, labelmend

from labelmend.core.geometry import as_array, iou
from labelmend.review.learning import Answer
from labelmend.review.ordering import ReviewOrder
from labelmend.review.queue import Results, read_as_the_run_did
from labelmend.storage.stores import open_store

CASES = ("bccd-real", "groceries-real", "cifar100-noisy")
REVIEWS = int(os.environ.get("REVIEWS", "100"))
ORDERINGS = 5
"""The answers that are needed vary little with the random checks, so few reviews measure them."""
SHARE = 0.8
LAST_CHECKS = 100


class Case:
    """A ranking, with the answer that the key gives about each image."""

    def __init__(self, case: Path, results: Path) -> None:
        key = json.loads((case / "key.json").read_text())
        opened = Results.open(open_store(str(results)))
        proposals = opened.proposals()
        _, self.dataset = read_as_the_run_did(open_store(str(case / "data")), opened, proposals)
        self.entries = proposals.entries(opened.ranking())
        samples = {sample.image: sample for sample in self.dataset.samples}
        self.answers = [answer(key, entry, samples[entry.image]) for entry in self.entries]
        self.errors = np.array([one.errors for one in self.answers])
        self.offered = np.array([min(a.errors, sum(a.accepted.values())) for a in self.answers])
        self.everything = np.ones(len(self.entries), bool)

    def review(self, order: ReviewOrder, may_check: bool = True) -> Iterator[int]:
        """Answer each image that the order asks for, and yield its row."""
        while pick := order.next(self.everything, may_check):
            self.answer(order, pick)
            yield pick.row

    def answer(self, order: ReviewOrder, pick) -> None:
        truth = self.answers[pick.row]
        order.record(pick.row, Answer(truth.errors, truth.accepted, pick.spot_check))
        order.learn()


def answer(key: dict, entry, sample) -> Answer:
    """Return the image's number of errors, and which of its findings lie on one."""
    if key["task"] != "corrected":
        is_wrong = entry.image in key["wrong"]
        return Answer(int(is_wrong), dict.fromkeys(range(len(entry.findings)), is_wrong))
    truth = key["truth"][entry.image]
    left = {kind: [box[1:] for box in truth[kind]] for kind in ("missing", "misnamed")}
    errors, accepted = sum(map(len, left.values())), {}
    for position, finding in enumerate(entry.findings):
        boxes = left["misnamed" if finding.given_xyxy else "missing"]
        xyxy = sample.in_pixels(finding.given_xyxy or finding.proposed_xyxy)
        overlap = iou(as_array(xyxy), as_array(boxes))[0]
        accepted[position] = bool(overlap.max(initial=0) >= 0.5)
        if accepted[position]:
            del boxes[overlap.argmax()]
    return Answer(errors, accepted)


def answers_needed(counts: np.ndarray, rows: Iterator[int]) -> int:
    """Return after how many answers most of the counted errors have been found."""
    wanted, found = SHARE * counts.sum(), 0
    for answers, row in enumerate(rows, 1):
        found += counts[row]
        if found >= wanted:
            return answers
    return 0


def print_orderings(case: Case) -> None:
    for name, counts in ("all errors", case.errors), ("errors with a finding", case.offered):
        fixed = answers_needed(counts, iter(range(len(counts))))
        best = answers_needed(counts, iter(np.argsort(-counts)))
        needed = [
            answers_needed(counts, case.review(ReviewOrder(case.entries, case.dataset, seed=seed)))
            for seed in range(ORDERINGS)
        ]
        unchecked = answers_needed(
            counts, case.review(ReviewOrder(case.entries, case.dataset), False)
        )
        print(
            f"  {SHARE:.0%} of {name} ({counts.sum()}): fixed ranking {fixed} answers,"
            f" review {np.mean(needed):.0f} ({np.mean(needed) / fixed - 1:+.1%}),"
            f" without random checks {unchecked}, best possible {best}"
        )


def print_intervals(case: Case) -> None:
    """Each review stops after a random number of answers, and then makes some more checks."""
    wrong, held, widths = case.errors > 0, [], []
    for seed in range(REVIEWS):
        order = ReviewOrder(case.entries, case.dataset, seed=seed)
        length = round(np.random.default_rng(seed).uniform(0.05, 0.5) * len(wrong))
        always = True

        def holds(order: ReviewOrder = order) -> bool:
            interval = order.remaining()
            return interval.low <= (wrong & order.is_open).sum() <= interval.high

        for _, row in zip(range(length), case.review(order), strict=False):
            always &= not order.answers[row].spot_check or holds()
        for _ in range(min(LAST_CHECKS, len(wrong) // 10)):
            case.answer(order, order.draw_check(case.everything))
            always &= holds()
        last = order.remaining()
        held.append((holds(), always))
        widths.append(
            (last.low, (wrong & order.is_open).sum(), last.high, last.unreviewed, last.checks)
        )
    (at_end, throughout), (low, true, high, unreviewed, checks) = (
        np.sum(held, 0),
        np.mean(widths, 0),
    )
    print(
        f"  interval held at the end of {at_end} of {REVIEWS} reviews, and throughout {throughout};"
        f" on average {low:.0f} to {high:.0f} around {true:.0f}, among {unreviewed:.0f} unreviewed,"
        f" from {checks:.0f} checks"
    )


def measure(case_folder: Path, results: Path) -> None:
    case = Case(case_folder, results)
    print(f"{case_folder.name}: {len(case.entries)} images, {(case.errors > 0).sum()} wrong")
    print_orderings(case)
    if REVIEWS:
        print_intervals(case)


def main() -> None:
    if sys.argv[1] == "--results":
        for case, results in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
            measure(Path(case), Path(results))
        return
    data, cache = sys.argv[1:]
    cases = runpy.run_path(f"{data}/../cases.py")
    with tempfile.TemporaryDirectory() as folder:
        for name in CASES:
            case, results = Path(folder, name), Path(folder, f"{name}-audit")
            cases["make"](name, case, FIRST_SEED)
            labelmend("audit", case / "data", "--out", results, "--cache", cache)
            measure(case, results)


if __name__ == "__main__":
    main()
