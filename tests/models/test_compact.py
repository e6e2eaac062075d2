import numpy as np
import pytest
import torch

from labelmend.data.images import ImageLoader
from labelmend.models.backbone import find_backbone
from labelmend.models.compact import pack, unpack
from labelmend.models.features import FeatureStore
from labelmend.models.views import Views
from labelmend.storage.stores import open_store
from support import jpeg, sample, tiny_backbone, write


def uneven_tokens(patches, width):
    """Return tokens whose channels have means and spreads of very different sizes."""
    rng = np.random.default_rng(0)
    spreads, means = rng.lognormal(0, 1, width), rng.normal(0, 10, width)
    return (rng.normal(size=(2, 1 + patches, width)) * spreads + means).astype(np.float32)


def round_trip(tokens):
    return unpack(pack(torch.tensor(tokens)).numpy(), tokens.shape[1] - 1)


@pytest.mark.parametrize(("patches", "width"), [(256, 768), (64, 768), (9, 50)])
def test_the_error_is_small_and_the_first_token_is_kept(patches, width):
    tokens = uneven_tokens(patches, width)
    errors = round_trip(tokens) - tokens
    assert (errors[:, 1:].var(1) / tokens[:, 1:].var(1)).mean() < 0.16
    assert np.array_equal(round_trip(tokens)[:, 0], tokens[:, 0].astype(np.float16))


def test_a_token_that_stands_out_keeps_its_strength():
    """Four fixed levels would clip it, and a small object would fade."""
    tokens = uneven_tokens(256, 768)
    mean = tokens[0, 1:].mean(0)
    tokens[0, 7] = mean + 6 * (tokens[0, 7] - mean)
    exact, rounded = tokens[0, 7] - mean, round_trip(tokens)[0, 7] - mean
    assert rounded @ exact / (exact @ exact) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("patches", [1, 64])
def test_a_blank_view_comes_back_as_it_was(patches):
    assert round_trip(np.full((1, 1 + patches, 8), 3, np.float32)) == pytest.approx(3, abs=1e-3)


def test_a_compact_store_is_small_and_apart_and_gives_the_same_cold_as_warm(tmp_path):
    loader = ImageLoader(open_store(str(write(tmp_path / "data", {"a.jpg": jpeg()}))), 255)
    cache, backbone = (
        open_store(str(tmp_path / "cache")),
        find_backbone(str(tiny_backbone(tmp_path))),
    )
    exact, compact = (FeatureStore(cache, loader, backbone, compact=on) for on in (False, True))
    views = Views(sample("a.jpg"), 16)
    [tokens], [cold], [warm] = exact.load([views]), compact.load([views]), compact.load([views])
    assert np.array_equal(cold, warm) and compact.embedded == 1
    assert np.corrcoef(tokens.ravel(), cold.ravel())[0, 1] > 0.9
    small, large = sorted(cache.sizes().values())
    assert large > 6 * small and exact.key_parts() != compact.key_parts()
