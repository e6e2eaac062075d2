"""`rounds.json`: what earlier rounds asked for and auto-labelled. Later releases must open it."""

import json
from collections import Counter

from pydantic import BaseModel

from labelmend.core.dataset import Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.storage.base import Store

FORMAT_VERSION = 1
FILE = "rounds.json"


class Round(BaseModel):
    """Images go by their `keys`, and labels by their columns."""

    dataset_digest: str
    labelled: int
    asked: list[str] = []
    drawn: dict[str, list[str]] = {}
    """By column, those of the asked that join the random sample."""
    released: dict[str, list[str]] = {}
    """Those that leave it, for the training set."""
    said: dict[str, dict[str, list[str]]] = {}
    """The auto-labels that no earlier round gave."""
    merged: dict[str, int] = {}
    """How many auto-labels the dataset held."""
    mended: int = 0
    """How many of its images `mend` had labelled."""
    accuracy: dict[str, float] = {}


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    seed: int
    rounds: list[Round] = []

    def asked(self) -> set[str]:
        return {key for past in self.rounds for key in past.asked}

    def sample(self, column: str) -> set[str]:
        drawn = {key for past in self.rounds for key in past.drawn.get(column, ())}
        return drawn - {key for past in self.rounds for key in past.released.get(column, ())}

    def said(self, column: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for past in self.rounds:
            for key, labels in past.said.get(column, {}).items():
                found[key] = [*found.get(key, ()), *labels]
        return found

    def ticket(self, key: str) -> str:
        """The random sample is the images with the lowest tickets, whenever they were added."""
        return digest(f"{self.seed} {key}".encode())


def keys(samples: list[Sample]) -> list[str]:
    """By pixels, since labelling an image may move it. Copies are numbered."""
    seen = Counter[str]()
    found = []
    for sample in samples:
        found.append(f"{sample.digest[:16]}-{seen[sample.digest]}")
        seen[sample.digest] += 1
    return found


def cached_name(address: str) -> str:
    return f"rounds/{digest(address.encode(errors='replace'))}.json"


def load(places: list[tuple[Store, str]], labelled: set[str], present: set[str]) -> Record | None:
    """The longest record that is of this dataset. One whose answers are all gone is not."""
    fitting = []
    for store, name in places:
        try:
            stated = json.loads(store.read(name))
            if stated["format_version"] > FORMAT_VERSION:
                raise InputError(f"{store.address}/{name} is by a later labelmend; upgrade")
            record = Record.model_validate(stated)
        except FileNotFoundError:
            continue
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{store.address}/{name} is damaged; restore or delete it") from error
        answered = record.rounds[-1].labelled > record.rounds[0].labelled
        if record.asked() & (labelled if answered else present):
            fitting.append(record)
    return max(fitting, key=lambda record: len(record.rounds), default=None)
