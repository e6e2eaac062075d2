import ast
import io
import os
import sys
import threading
from importlib.metadata import packages_distributions
from itertools import count

import numpy as np
import pytest
import torch
from PIL import Image

from labelmend.data.images import ImageLoader
from labelmend.models.backbone import Backbone, find_backbone
from labelmend.models.features import PREPROCESSING_LIBRARIES, PREPROCESSING_MODULES, FeatureStore
from labelmend.models.network import Network, QuantizedNetwork
from labelmend.models.vectors import Vectors
from labelmend.models.views import WHOLE, Views, crop
from labelmend.storage.keys import LIBRARIES, SOURCE
from labelmend.storage.stores import open_store
from support import MIDDLE, draw_shape, jpeg, on_device, picture, sample, tiny_backbone, write


@pytest.fixture
def features(tmp_path):
    data = write(tmp_path / "data", {"a.jpg": jpeg(0), "copy.jpg": jpeg(0), "b.jpg": jpeg(1)})
    return FeatureStore(
        open_store(str(tmp_path / "cache")), ImageLoader(open_store(str(data)), 255)
    )


def ensure(features, wanted):
    features.ensure(wanted, "embed", len(wanted))


@pytest.mark.slow
def test_features_are_found_by_content_and_window(features):
    ensure(features, [[Views(sample("a.jpg"), 16)]])
    ensure(features, [[Views(sample("copy.jpg"), 16)]])
    assert features.embedded == 1
    ensure(features, [[Views(sample("a.jpg"), 8, (MIDDLE,))], [Views(sample("b.jpg", 1), 16)]])
    assert features.embedded == 3


@pytest.mark.slow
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


@pytest.mark.skipif(torch.cuda.is_available(), reason="integers are for processors")
@pytest.mark.slow
def test_integers_give_nearly_the_tokens_of_floats_and_report_to_nobody(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    crops = [crop(Image.open(io.BytesIO(draw_shape(n)[0])), WHOLE, 12) for n in range(2)]
    monkeypatch.setattr("labelmend.models.device.precision", lambda: torch.float32)
    floats, integers = Network(Backbone()), QuantizedNetwork(Backbone())
    for pixels in crops:
        both = (
            torch.tensor(network.embed([on_device(pixels)])).float()
            for network in (floats, integers)
        )
        assert 0.99 < torch.cosine_similarity(*both, 2).mean() < 0.99999
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_next_batches_are_decoded_while_the_network_runs(features, monkeypatch):
    """The first batch waits for far more images than the decoders' own queue holds."""
    loaded, enough = count(1), threading.Event()

    class Waiting:
        batches_at_once = 1

        def batch_size(self, grid):
            return 50

        def embed(self, crops, pooled):
            assert enough.wait(20)
            return np.zeros((len(crops), 2, 4), np.float16)

    def load(self, sample):
        if next(loaded) == 150:
            enough.set()
        return picture()

    monkeypatch.setattr(ImageLoader, "load", load)
    features.tuned, one = Waiting(), sample("a.jpg")
    ensure(
        features, [[Views(one.model_copy(update={"digest": f"{n:064}"}), 1)] for n in range(200)]
    )
    assert features.embedded == 200


def test_vectors_come_in_the_order_asked_from_any_stacks_and_shards(tmp_path, monkeypatch):
    data = write(tmp_path / "data", {f"{n}.jpg": jpeg(n) for n in range(9)})
    samples = [sample(f"{n}.jpg", n) for n in range(9)]
    backbone = find_backbone(str(tiny_backbone(tmp_path)))
    features = FeatureStore(
        open_store(str(tmp_path)), ImageLoader(open_store(str(data)), 255), backbone
    )
    whole = Vectors(samples, 4).load(samples, features)
    monkeypatch.setattr("labelmend.models.vectors.STACK", 2)
    some = Vectors(samples, 4, shards=2).load([samples[n] for n in (7, 0, 7, 3)], features)
    assert np.array_equal(some, whole[[7, 0, 7, 3]]) and features.embedded == 9


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def numerical_libraries_of(paths):
    """Return the distributions that the files import, less those that only store or fetch data."""
    packages = {module.partition(".")[0] for path in paths for module in imports_of(path)}
    packages -= {*sys.stdlib_module_names, "labelmend"}
    packages -= {"huggingface_hub", "matplotlib", "pydantic", "safetensors"}
    distributions = packages_distributions()
    return {distributions.get(package, [package])[0].lower() for package in packages}


def test_the_preprocessing_digest_covers_all_code_that_handles_pixels():
    """The other modules name what is already in the key, or change no pixel of a view."""
    in_the_key = {"labelmend.models.backbone", "labelmend.models.precision"}
    in_the_key |= {"labelmend.data.appearance", "labelmend.data.image_types"}
    paths = [SOURCE / module for module in PREPROCESSING_MODULES]
    for imported in {module for path in paths for module in imports_of(path)} - in_the_key:
        if imported.startswith(("labelmend.data", "labelmend.models")):
            file = imported.removeprefix("labelmend.").replace(".", "/") + ".py"
            assert file in PREPROCESSING_MODULES
    assert numerical_libraries_of(paths) <= set(PREPROCESSING_LIBRARIES) <= set(LIBRARIES)


def test_the_keys_of_models_cover_every_library_that_training_uses():
    paths = [*(SOURCE / "models").rglob("*.py"), *(SOURCE / "tasks").rglob("*.py")]
    assert numerical_libraries_of(paths) <= set(LIBRARIES)
