from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from labelmend.storage import entries
from labelmend.storage.keys import NOT_IN_KEY, cache_key, keyed_by
from labelmend.storage.stores import open_store
from support import sample


@dataclass(frozen=True)
class Learner:
    rate: float = 0.1
    hidden: int = field(default=1, repr=False)
    images: tuple = field(default=("a", "b"), metadata=keyed_by(sorted))
    threads: int = field(default=1, metadata=NOT_IN_KEY)


class OtherLearner(Learner):
    pass


def key(*parts):
    return cache_key("models", parts)


def test_a_key_follows_the_type_and_every_field_that_is_not_marked():
    learner = Learner()
    changes = [{"rate": 0.2}, {"hidden": 2}, {"images": ("a",)}]
    different = [learner, OtherLearner(), *(replace(learner, **change) for change in changes)]
    assert len(set(map(key, different))) == len(different)
    assert key(replace(learner, images=("b", "a"), threads=8)) == key(learner)
    assert key(sample("a.jpg")) != key(sample("a.jpg", labels=(1,)))
    assert key(1, 23) != key(12, 3)


def test_a_value_without_declared_fields_is_refused():
    with pytest.raises(TypeError, match="cannot be part of a cache key"):
        key(Learner(rate=object()))


@pytest.mark.parametrize("content", [b"", b"a model"])
def test_an_entry_with_any_byte_damaged_is_absent_or_right(tmp_path, content):
    cache = open_store(str(tmp_path))
    entries.write_bytes(cache, "entry", content)
    assert entries.read_bytes(cache, "entry") == content
    whole = cache.read("entry")
    for position in range(len(whole)):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[position] ^= 1
        cache.write("entry", damaged.tobytes())
        assert entries.read_bytes(cache, "entry") in (None, content)
