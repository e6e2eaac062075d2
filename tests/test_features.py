import numpy as np
import pytest

from labelmend.features.store import Features
from labelmend.features.views import Views
from labelmend.images import Pictures
from labelmend.storage import open_store
from support import MIDDLE, jpeg, sample, write


@pytest.fixture
def features(tmp_path):
    data = write(tmp_path / "data", {"a.jpg": jpeg(0), "copy.jpg": jpeg(0), "b.jpg": jpeg(1)})
    return Features(open_store(str(tmp_path / "cache")), Pictures(open_store(str(data)), 255))


def ensure(features, wanted):
    features.ensure(wanted, "embed", len(wanted))


def test_features_are_found_by_content_and_window(features):
    ensure(features, [[Views(sample("a.jpg"), 16)]])
    ensure(features, [[Views(sample("copy.jpg"), 16)]])
    assert features.embedded == 1
    ensure(features, [[Views(sample("a.jpg"), 8, (MIDDLE,))], [Views(sample("b.jpg", 1), 16)]])
    assert features.embedded == 3


def test_a_damaged_entry_is_made_again_the_same_whatever_shared_its_batch(features, tmp_path):
    views = [Views(sample("a.jpg"), 8, (MIDDLE,) * 3), Views(sample("b.jpg", 1), 8)]
    ensure(features, [[view] for view in views])
    before = list(features.load(views))
    for path in (tmp_path / "cache").rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:1000])
    for old, new in zip(before, features.load(views), strict=True):
        assert np.array_equal(old, new)
    assert [tokens.shape for tokens in before] == [(3, 65, 768), (1, 65, 768)]
    assert features.embedded == 8
