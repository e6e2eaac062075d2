"""The state of a served review: its images, its decisions, and who is looking at what."""

import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Finding, Sample, by_image
from labelmend.core.errors import InputError
from labelmend.core.results import MIN_REVIEW_PROBABILITY, ImageScore
from labelmend.data.formats.first_labels import listed_classes
from labelmend.review import journal
from labelmend.review.answers import answer_about_image, answers_in
from labelmend.review.apply import Review
from labelmend.review.decisions import ImageDecision, serialise, short_digest
from labelmend.review.label_state import classes_shown
from labelmend.review.ordering import Flags, Pick, ReviewOrder
from labelmend.review.queue import Results, read_as_the_run_did
from labelmend.review.remaining import Remaining
from labelmend.review.reviewed_images import current_changes
from labelmend.review.settings import ReviewSettings
from labelmend.storage.stores import open_outside, open_store

LEASE_SECONDS = 600
"""An image that one page shows is kept from the others for this long."""


class Progress(BaseModel):
    """How far a review has come."""

    images: int
    reviewed: int
    wrong: int
    """The reviewed images that had a wrong or missing label."""
    recent: list[bool]
    """Whether each of the last few ranked images was wrong."""
    remaining: Remaining | None
    """It is None where no image has a label that could be wrong, as after `select`."""
    command: str = ""
    """The command that writes the reviewed dataset."""

    def sentences(self) -> list[str]:
        """Return the progress in a few sentences, for the terminal."""
        sentences = [f"Images reviewed: {self.reviewed} of {self.images}."]
        if self.remaining:
            sentences = [f"{sentences[0]} Wrong: {self.wrong}.", self.remaining.sentence()]
        return sentences + ([f"To write the dataset: {self.command}"] if self.reviewed else [])


class Wish(BaseModel):
    """A page's request for another image."""

    page: str
    """A name that is unique to the browser's tab."""
    holding: list[int] = []
    """The rows that it shows or has ready."""
    skipped: list[int] = []
    kind: str = ""
    label: str = ""
    """Only images with a finding of this kind, and with this class, are wanted."""
    random: bool = False
    """Whether only random checks are wanted."""


class Session:
    """A review of one run's results. Several threads may use it at once.

    Raises:
        InputError: The results are incomplete, or the dataset has changed since the run.
    """

    def __init__(self, settings: ReviewSettings) -> None:
        self.results = Results.open(open_store(settings.results, settings.endpoint))
        self.data = self.results.open_data(settings.data, settings.endpoint)
        folder = posixpath.join(settings.results, journal.FOLDER)
        self.journal = journal.Journal(
            open_outside(self.data, "RESULTS", folder, settings.endpoint)
        )
        self.cache = open_store(self.results.settings.cache, settings.endpoint)
        self.proposals = self.results.proposals()
        source, self.dataset = read_as_the_run_did(self.data, self.results, self.proposals)
        self.listed_classes = (
            listed_classes(source) if self.results.settings.verb == "select" else []
        )
        self.dataset.classes = self.dataset.classes or self.listed_classes
        self.samples = {sample.image: sample for sample in self.dataset.samples}
        self.new_labels = by_image(self.proposals.new_labels)
        self.entries = self._ranked_and_new()
        self.rows = {entry.image: row for row, entry in enumerate(self.entries)}
        self.order = ReviewOrder(self.entries, self.dataset, set(self.proposals.reviewed))
        self._decisions = defaultdict[int, dict[str, ImageDecision]](dict)
        self._leases: dict[str, tuple[float, list[int]]] = {}
        self._lock = threading.RLock()
        self.rows_by_kind, self.rows_by_label = self._index()
        self._restore()

    def _ranked_and_new(self) -> list[ImageScore]:
        """Return the ranked images, followed by the others for which a label is proposed."""
        ranking = [ranked for ranked in self.results.ranking() if ranked.image in self.samples]
        ranked = {one.image for one in ranking}
        return self.proposals.entries(ranking) + [
            ImageScore(image=image, score=0, reason="unlabelled", expected_errors=0, findings=[])
            for image in self.new_labels
            if image not in ranked
        ]

    def _index(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        by_kind, by_label = defaultdict(list), defaultdict(list)
        for row, entry in enumerate(self.entries):
            shown = self.findings_of(row)
            for kind in {finding.kind for finding in shown}:
                by_kind[kind].append(row)
            for label in classes_shown(self.samples[entry.image], shown, self.dataset):
                by_label[label].append(row)
        return dict(sorted(by_kind.items())), dict(sorted(by_label.items()))

    def _restore(self) -> None:
        stored = [one.model_copy(update={"source": "review"}) for one in self.journal.decisions()]
        review = Review(stored, self.dataset)
        for image, by_author in review.images.decisions.items():
            if image in self.rows:
                self._decisions[self.rows[image]] = {d.reviewer: d for d in by_author.values()}
        for row, answer in answers_in(review, self.entries).items():
            self.order.record(row, answer)
        self.order.learn()

    def sample(self, row: int) -> Sample:
        return self.samples[self.entries[row].image]

    def findings_of(self, row: int) -> list[Finding]:
        """Return the fixes to offer for an image: those worth a look, or else its best guess."""
        entry = self.entries[row]
        new_labels = self.new_labels.get(entry.image, [])
        if new_labels and not self.sample(row).label_file:
            return new_labels
        least = min(MIN_REVIEW_PROBABILITY, self.results.settings.threshold)
        return ([f for f in entry.findings if f.score >= least] or entry.findings[:1]) + new_labels

    def decisions_about(self, row: int) -> list[ImageDecision]:
        with self._lock:
            return list(self._decisions.get(row, {}).values())

    def next(self, wish: Wish) -> Pick | None:
        """Return the next image for a page, which no other page gets for a while."""
        self.order.learn()  # It takes the longest, and saving a decision must not wait for it.
        with self._lock:
            now = time.monotonic()
            self._leases = {
                page: lease
                for page, lease in self._leases.items()
                if page != wish.page and now < lease[0]
            }
            leased = (row for _, rows in self._leases.values() for row in rows)
            allowed = ~self._flags([*leased, *wish.holding, *wish.skipped])
            for index, name in (self.rows_by_kind, wish.kind), (self.rows_by_label, wish.label):
                if name:
                    allowed &= self._flags(index.get(name, []))
            is_filtered = bool(wish.kind or wish.label)
            if wish.random and not is_filtered:
                pick = self.order.draw_check(allowed)
            else:
                pick = self.order.next(allowed, may_check=not is_filtered)
            held = [*wish.holding, *([pick.row] if pick else [])]
            self._leases[wish.page] = now + LEASE_SECONDS, held
            return pick

    def _flags(self, rows: Iterable[int]) -> Flags:
        flags = np.zeros(len(self.entries), bool)
        flags[[row for row in rows if 0 <= row < len(flags)]] = True
        return flags

    def save(self, decision: ImageDecision) -> None:
        """Store a decision, and return only once it is safe.

        Raises:
            InputError: It is not about an image of this review with the labels that it has now.
        """
        row = self._row_of(decision.image)
        sample = self.sample(row)
        if decision.pixels != short_digest(sample) or (
            current_changes(decision, sample, self.dataset) is None
        ):
            raise InputError(f"the decision is about other labels than those of {sample.image}")
        with self._lock:
            # The interval needs the order in which images left the pool, so a second answer keeps
            # the time of the first.
            first = self._decisions[row].get(decision.reviewer)
            kept = {"time": first.time, "spot_check": first.spot_check} if first else {}
            decision = decision.model_copy(update={"time": datetime.now(UTC), "source": ""} | kept)
            self.journal.save(decision)
            self._decisions[row][decision.reviewer] = decision
            self._record(row)

    def withdraw(self, image: str, reviewer: str) -> None:
        """Take back a reviewer's decision about an image, if there is one."""
        row = self._row_of(image)
        with self._lock:
            self.journal.withdraw(image, reviewer)
            self._decisions[row].pop(reviewer, None)
            self._record(row)

    def _row_of(self, image: str) -> int:
        if image not in self.rows:
            raise InputError(f"{image} is not an image of this review")
        return self.rows[image]

    def _record(self, row: int) -> None:
        decisions, answer = self.decisions_about(row), None
        if decisions:
            answer = answer_about_image(
                decisions, self.entries[row], self.sample(row), self.dataset
            )
        self.order.record(row, answer)

    def decisions_file(self) -> bytes:
        """Return all decisions as one file."""
        with self._lock:
            return serialise(self.journal.decisions())

    def progress(self) -> Progress:
        with self._lock:
            return Progress(
                images=len(self.entries),
                reviewed=len(self.entries) - int(self.order.is_open.sum()),
                wrong=sum(bool(answer.errors) for answer in self.order.answers.values()),
                recent=self.order.recent(),
                remaining=self.order.remaining() if self.order.population else None,
            )
