"""`model/`: a JSON card and safetensors weights, which every later release must open."""

import posixpath
from typing import Literal

from pydantic import BaseModel, Field

from labelmend.core.dataset import Coding, Dataset, Head, TaskKind
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.settings import IMAGE_SIZE
from labelmend.core.stored import load_versioned
from labelmend.models.backbone import Backbone
from labelmend.models.features import Features
from labelmend.storage.base import Store
from labelmend.storage.stores import open_store

FORMAT_VERSION = 1
FOLDER = "model"
CARD = "model.json"
WEIGHTS = "weights.safetensors"
BACKBONE = "backbone.safetensors"


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    task: TaskKind
    kind: Literal["head", "yolo", "classifier", "segmenter"]
    classes: list[str]
    heads: list[Head] = []
    grid: int = Field(ge=1, le=256)
    """Tokens across a whole image."""
    image_size: int = Field(default=IMAGE_SIZE, ge=1, le=4096)
    """Pixels along an image's longer side, for YOLO."""
    deep_white: int = 0
    """White in images of more than 8 bits, if it was trained on any."""
    backbone: Backbone = Backbone()
    weights_digest: str = ""

    def blank_dataset(self) -> Dataset:
        """Return a dataset with the model's task and classes, and no images yet."""
        coding = Coding() if self.task == "masks" else None
        return Dataset(
            task=self.task,
            format="",
            classes=self.classes,
            heads=self.heads,
            coding=coding,
            samples=[],
        )


def to_files(card: Card, dataset: Dataset, features: Features, weights: bytes) -> dict[str, bytes]:
    """Return the files of `model/`. They include the backbone if it came from the user's file."""
    files, backbone = {WEIGHTS: weights}, features.backbone
    if backbone.weights:
        from safetensors.torch import save

        from labelmend.models.network import own_weights

        files[BACKBONE] = save(own_weights(backbone, features.endpoint))
        backbone = backbone.model_copy(
            update={"weights": BACKBONE, "digest": digest(files[BACKBONE])}
        )
    card = card.model_copy(update={"backbone": backbone, "weights_digest": digest(weights)})
    has_deep_images = any(sample.deep_peak for sample in dataset.samples)
    card.deep_white = dataset.deep_white if has_deep_images else 0
    files[CARD] = card.model_dump_json(indent=2).encode()
    return {f"{FOLDER}/{name}": content for name, content in files.items()}


def load(address: str, endpoint: str) -> tuple[Card, bytes]:
    """Return the card and the weights from a `model/` folder or the results that hold one."""
    places = (open_store(place, endpoint) for place in (address, posixpath.join(address, FOLDER)))
    if not (store := next((place for place in places if place.exists(CARD)), None)):
        raise InputError(f"{address} holds no {CARD}; `labelmend mend` writes one in {FOLDER}/")
    card = load_versioned(Card, store.read(CARD), f"{store.address}/{CARD}")
    weights = _verified(store, WEIGHTS, card.weights_digest)
    if card.backbone.weights:
        _verified(store, BACKBONE, card.backbone.digest)
        card.backbone = card.backbone.model_copy(update={"weights": f"{store.address}/{BACKBONE}"})
    return card, weights


def _verified(store: Store, name: str, expected: str) -> bytes:
    if store.exists(name) and digest(content := store.read(name)) == expected:
        return content
    raise InputError(f"{store.address}/{name} is absent, damaged or of another model")
