"""`rounds.json`: what earlier rounds asked for and auto-labelled. Later releases must open it."""

from collections import Counter
from collections.abc import Collection

from pydantic import BaseModel, ConfigDict, Field

from labelmend.core.dataset import Sample
from labelmend.core.hashing import digest
from labelmend.core.stored import load_versioned
from labelmend.storage.base import Store

FORMAT_VERSION = 2
FILE = "rounds.json"
ROUND_DIVISOR, FINAL_DIVISOR = 5, 2
"""The first test in a round takes a fifth of the risk that is left, the next a sixth, and so on.

A run that asks for nothing is usually the last, so it takes a half, the next such run a third.
The union bound assumes that such a run is not timed by the errors in the calibration set.
"""


class Round(BaseModel):
    """One round. Images are named by their `keys`, and dictionaries are by column."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    dataset_digest: str
    labelled: int
    asked: list[str] = []
    """In the order of `to_label.csv`."""
    drawn: dict[str, list[str]] = {}
    """The asked images that join the calibration set, by ascending random key."""
    released: dict[str, list[str]] = {}
    """The images that move from the calibration set to the training set."""
    auto_labels: dict[str, dict[str, list[str]]] = Field(default={}, alias="said")
    """For each image, the auto-labels that no earlier round gave it."""
    merged: dict[str, int] = {}
    """How many auto-labels the dataset held."""
    mended: int = 0
    """How many of the dataset's images `mend` had labelled."""
    accuracy: dict[str, float] = {}
    salt: str = ""
    """The seed of the random keys. Rounds with the same salt build one calibration set.

    What a round without a salt drew is not known to be random, and serves for training only.
    """
    start_model: str = ""
    """The digest of the `--start-from` model."""
    joined: dict[str, list[str]] = {}
    """The images that the calibration set is drawn from for the first time."""
    labelled_before: list[str] = []
    """In the first round of a calibration set, the images that had a label."""
    labels_digest: str = ""
    """Covers what `dataset_digest` leaves out. Format 1 does not have it."""

    def has_same_data(self, later: Round) -> bool:
        """Return whether no image or label changed between this round and a later one."""
        same_labels = self.labels_digest in ("", later.labels_digest)
        return same_labels and self.dataset_digest == later.dataset_digest


class BoundTest(BaseModel):
    """One attempt to certify a column's auto-labels, whether or not it passed."""

    column: str
    evidence: str
    """A digest of all that decides the result. Repeating a test adds no risk."""
    risk_share: float
    """Its part of the risk, which is one less `--bound-confidence` over all rounds."""
    final: bool
    """Whether it took the larger share of a run that asks for no labels."""


class Record(BaseModel):
    """All the rounds on one dataset."""

    format_version: int = FORMAT_VERSION
    seed: int
    rounds: list[Round] = []
    tests: list[BoundTest] = []
    """These stay even if their round is run again, since their results have been published."""
    runs: int = 0
    """How often the record was written, which tells the newer of two copies."""

    def asked(self) -> list[str]:
        """Return the images that any round asked for, in the order in which they were asked."""
        return list(dict.fromkeys(key for past in self.rounds for key in past.asked))

    def next_test(
        self, column: str, columns: Collection[str], evidence: str, final: bool
    ) -> BoundTest:
        """Return the earlier test of this evidence, or else a new one with its share of the risk.

        The shares of a column sum to less than one, so by the union bound all of its rounds hold
        together. Tests of a column that is gone count too, because it may have been renamed.
        """
        earlier = [t for t in self.tests if t.column == column or t.column not in columns]
        if repeated := [test for test in earlier if test.evidence == evidence]:
            return repeated[0]
        left = max(0.0, 1 - sum(test.risk_share for test in earlier))
        divisor = FINAL_DIVISOR if final else ROUND_DIVISOR
        divisor += sum(test.final == final for test in earlier)
        return BoundTest(column=column, evidence=evidence, risk_share=left / divisor, final=final)


def auto_labels_given(
    rounds: list[Round], column: str, columns: Collection[str]
) -> dict[str, list[str]]:
    """Return each image's auto-labels in this column, and in columns that are gone or renamed."""
    given: dict[str, list[str]] = {}
    for past in rounds:
        for name, by_image in past.auto_labels.items():
            if name == column or name not in columns:
                for key, labels in by_image.items():
                    given.setdefault(key, []).extend(labels)
    return given


def keys(samples: list[Sample]) -> list[str]:
    """Name each image by its content, since labelling it may move it. Copies are numbered."""
    copies = Counter[str]()
    names = []
    for sample in samples:
        names.append(f"{sample.digest[:16]}-{copies[sample.digest]}")
        copies[sample.digest] += 1
    return names


def cached_name(address: str) -> str:
    """Return where the cache keeps the record of the dataset at this address."""
    return f"rounds/{digest(address.encode(errors='replace'))}.json"


def load(places: list[tuple[Store, str]], labelled: set[str], present: set[str]) -> Record | None:
    """Return the newest record that belongs to this dataset, if any does.

    A record whose answers and auto-labels are all gone from the dataset does not belong to it.

    Args:
        places: The stores and file names to look in.
        labelled: The keys of the dataset's labelled images.
        present: The keys of all of its images.
    """
    matching = []
    for store, name in places:
        try:
            record = load_versioned(Record, store.read(name), f"{store.address}/{name}")
        except FileNotFoundError:
            continue
        mentioned = set(record.asked())
        for past in record.rounds:
            mentioned.update(*past.auto_labels.values())
        answered = any(past.labelled > record.rounds[0].labelled for past in record.rounds)
        if mentioned & (labelled if answered else present):
            matching.append(record)
    return max(matching, key=lambda record: (record.runs, len(record.rounds)), default=None)
