"""Other timm networks, from local weights, and tuned."""

import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

import labelmend
from labelmend import InputError, LabelmendError
from labelmend.core.dataset import Box, Dataset
from labelmend.models.backbone import find_backbone
from labelmend.models.network import Network
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from labelmend.tasks.boxes.plan import make_plan
from support import on_device, sample, table, write


def weights(folder, name, file=None):
    torch.manual_seed(0)
    path = folder / f"{file or name}.safetensors"
    save_file(timm.create_model(name).state_dict(), path)
    return path


@pytest.mark.parametrize(
    "name", ["test_vit", "test_resnet", "test_convnext", "swin_tiny_patch4_window7_224", "dla34"]
)
@pytest.mark.slow
def test_any_family_gives_a_grid_of_tokens_and_can_be_tuned(tmp_path, name):
    network = Network(find_backbone(str(weights(tmp_path, name))))
    pixels = np.random.default_rng(0).integers(0, 256, (336, 336, 3), np.uint8)
    tokens = network.embed([on_device(pixels)])
    assert tokens.shape[:2] == (1, 1 + 24 * 24) and np.isfinite(tokens).all() and np.ptp(tokens) > 0
    trainable = []
    for blocks in (1, 2, 99):
        network.unfreeze(blocks)
        trainable.append(sum(p.requires_grad for p in network.parameters()))
    assert 0 < trainable[0] < trainable[1] < trainable[2] == len(list(network.parameters()))


def test_tiles_are_joined_in_their_places(tmp_path):
    network = Network(find_backbone(str(weights(tmp_path, "test_vit"))))
    pixels = np.random.default_rng(0).integers(0, 256, (448, 448, 3), np.uint8)
    whole = network.embed([on_device(pixels)])[0, 1:].reshape(32, 32, -1)
    top_right = network.embed([on_device(pixels[:224, 224:])])[0, 1:].reshape(16, 16, -1)
    assert whole[:16, 16:] == pytest.approx(top_right, abs=0.05)


@pytest.mark.parametrize(
    ("sides", "pixels", "grids"),
    [
        ({0: [0.4] * 99, 1: [0.01]}, 2000, [16]),
        ({0: [0.4] * 90, 1: [0.07] * 10}, 2000, [24]),
        ({0: [0.035] * 100}, 2000, [16, 48]),
        ({0: [0.035] * 100}, 320, [24]),
    ],
)
def test_resolution_follows_the_common_small_boxes_as_far_as_pixels_go(sides, pixels, grids):
    boxes = [
        Box(label=label, xyxy=(0, 0, s, s))
        for label, class_sides in sides.items()
        for s in class_sides
    ]
    one = sample("a").model_copy(update={"boxes": boxes, "width": pixels, "height": pixels})
    plan = make_plan(Dataset(task="boxes", format="yolo", classes=["a", "b"], samples=[one]))
    assert [level.grid for level in plan.levels] == grids


def test_weights_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not fit test_vit"):
        Network(find_backbone(str(weights(tmp_path, "test_resnet", "test_vit"))))
    with pytest.raises(InputError, match="name the file after its architecture"):
        Network(find_backbone(str(weights(tmp_path, "test_resnet", "best"))))


def test_weights_that_change_during_a_run_are_not_used(tmp_path):
    backbone = find_backbone(str(file := weights(tmp_path, "test_vit")))
    save_file({name: tensor + 1 for name, tensor in load_file(file).items()}, tmp_path / "new")
    (tmp_path / "new").replace(file)
    with pytest.raises(LabelmendError, match="changed during the run"):
        Network(backbone)
    assert find_backbone(str(file)).folder != backbone.folder


def test_published_weights_are_named_exactly(monkeypatch):
    branches = {None: "a" * 40, "stable": "b" * 40}

    def download(repository, file, revision):
        return f"hub/{repository}/snapshots/{branches[revision]}/{file}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    first = find_backbone("hf-hub:me/net")
    assert first.name == f"hf-hub:me/net@{'a' * 40}"
    assert find_backbone("hf-hub:me/net@stable").name == f"hf-hub:me/net@{'b' * 40}"
    branches[None] = "c" * 40
    assert find_backbone("hf-hub:me/net").folder != first.folder
    with pytest.raises(LabelmendError, match="cannot load hf-hub:me/net@absent"):
        find_backbone("hf-hub:me/net@absent")
    assert find_backbone("resnet18").name == "resnet18.a1_in1k"
    assert find_backbone("resnet18.tv_in1k").name == "resnet18.tv_in1k"


@pytest.mark.slow
def test_a_tuned_local_backbone_is_saved_whole(tmp_path, short_training):
    data, backbone_folder, out = tmp_path / "data", tmp_path / "own", tmp_path / "out"
    draw_dataset(open_store(str(data)), images=8, errors=0, seed=3)
    write(
        backbone_folder,
        {"config.json": {"architecture": "test_vit", "pretrained_cfg": {"std": [1, 1, 1]}}},
    )
    original = load_file(file := weights(backbone_folder, "test_vit", "model"))
    original = {name: tensor.clone() for name, tensor in original.items()}
    labelmend.mend(data, out, backbone=backbone_folder, tune_blocks=1, epochs=1, folds=2)
    file.unlink()

    state = load_file(out / "model/weights.safetensors")
    tuned = {n.removeprefix("backbone.model."): t for n, t in state.items() if "backbone" in n}
    assert {name.split(".")[1] for name in tuned if "blocks" in name} == {"5"}
    assert not torch.equal(tuned["blocks.5.mlp.fc1.weight"], original["blocks.5.mlp.fc1.weight"])
    assert json.loads((out / "model/model.json").read_text())["backbone"]["std"] == [1, 1, 1]
    labelmend.predict(out / "model", data, tmp_path / "found", min_confidence=0)
    assert len({row["image"] for row in table(tmp_path / "found/predictions.csv")}) == 8
