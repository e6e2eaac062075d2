"""Training and predicting neither copy to the device nor wait for it image by image."""

from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode

from labelmend.core.settings import Settings
from labelmend.data.images import ImageLoader
from labelmend.models import batches, training
from labelmend.models.backbone import find_backbone
from labelmend.models.features import FeatureStore
from labelmend.steps import drawn_tasks
from labelmend.storage.stores import open_store
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.registry import task_for
from support import tiny_backbone

TRANSFERS = {"to", "cpu", "item", "__bool__", "__int__", "__float__"}
STEPS = 10


class Calls(TorchFunctionMode):
    """Counts this thread's calls of each of torch's functions."""

    def __init__(self):
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts[function.__name__] += 1
        return function(*args, **kwargs or {})

    def transfers(self):
        return {name: count for name, count in self.counts.items() if name in TRANSFERS}


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Use a GPU's sizes of batches, and return a function that prepares a task's learner."""
    monkeypatch.setitem(batches.TOKENS_PER_COPY, "cpu", batches.TOKENS_PER_COPY["cuda"])
    monkeypatch.setitem(training.STEPS_PER_CHECK, "cpu", training.STEPS_PER_CHECK["cuda"])
    monkeypatch.setattr(drawn_tasks, "IMAGES", 8)
    monkeypatch.setattr(
        "labelmend.tasks.boxes.task.make_plan", lambda _: Plan(grid=16, decoys_per_image=1)
    )
    for module in ("boxes", "masks"):
        monkeypatch.setattr(
            f"labelmend.tasks.{module}.train.fit",
            lambda rates, losses, _, name: training.fit(rates, losses, STEPS, name),
        )


def prepare(root, task):
    drawn_tasks.draw_tasks(root)
    dataset = drawn_tasks.read_drawn(root / task)
    loader = ImageLoader(open_store(str(root / task)), 255)
    backbone = find_backbone(str(tiny_backbone(root)))
    features = FeatureStore(open_store(str(root / "cache")), loader, backbone)
    learner = task_for(dataset, Settings(data=str(root), out="")).learner
    learner.embed(dataset.samples, features)
    return learner, dataset.samples, features


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_twice_the_images_train_with_no_more_transfers(task, tmp_path):
    learner, samples, features = prepare(tmp_path, task)
    learner.train(samples, features, 0, "warm up")
    counted = []
    for images in (4, 8):
        with Calls() as calls:
            learner.train(samples[:images], features, 0, "train")
        counted.append(calls.transfers())
    assert counted[0] == counted[1] and calls.counts["to"] > STEPS


@pytest.mark.usefixtures("as_on_a_gpu")
def test_twice_the_images_and_boxes_are_predicted_with_no_more_calls(tmp_path):
    learner, samples, features = prepare(tmp_path, "boxes")
    model = learner.train(samples, features, 0, "train")
    counted = []
    for images in (4, 8):
        learner.predict(model, samples[:images], features, "store the close views")
        with Calls() as calls:
            learner.predict(model, samples[:images], features, "predict")
        counted.append((calls.transfers(), calls.counts[torch.conv2d.__name__]))
    assert counted[0] == counted[1] and counted[0][1] > 0
