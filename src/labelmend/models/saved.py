"""Write and read `model/`: a JSON card and safetensors weights that later releases must open."""

import posixpath
from typing import Literal

from pydantic import BaseModel, Field

from labelmend.core.dataset import Dataset, Head, MaskEncoding, TaskKind
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.opinions import SecondOpinion
from labelmend.core.options import IMAGE_SIZE
from labelmend.core.stored import load_versioned
from labelmend.models.backbone import Backbone
from labelmend.models.features import FeatureStore
from labelmend.storage.base import Store
from labelmend.storage.stores import open_store

FORMAT_VERSION = 2
"""Version 2 adds `opinion`. A model without one is saved as version 1, as it always was."""
FOLDER = "model"
CARD = "model.json"
WEIGHTS = "weights.safetensors"
BACKBONE = "backbone.safetensors"


class ModelCard(BaseModel):
    """The content of `model.json`: all but the weights that it takes to run a model."""

    format_version: int = FORMAT_VERSION
    task: TaskKind
    kind: Literal["head", "yolo", "classifier", "segmenter"]
    classes: list[str]
    heads: list[Head] = []
    grid: int = Field(ge=1, le=256)
    """The number of tokens across a whole image."""
    image_size: int = Field(default=IMAGE_SIZE, ge=1, le=4096)
    """The length to which YOLO scales an image's longer side, in pixels."""
    deep_white: int = 0
    """The value of white in images of more than 8 bits, or 0 if it was trained on none."""
    backbone: Backbone = Backbone()
    opinion: SecondOpinion | None = None
    """The pretrained model whose embeddings a classifier reads beside the backbone's."""
    weights_digest: str = ""

    def blank_dataset(self) -> Dataset:
        """Return a dataset with the model's task and classes, and no images yet."""
        mask_encoding = MaskEncoding() if self.task == "masks" else None
        return Dataset(
            task=self.task,
            format="",
            classes=self.classes,
            heads=self.heads,
            mask_encoding=mask_encoding,
            samples=[],
        )


def to_files(
    card: ModelCard, dataset: Dataset, features: FeatureStore, weights: bytes
) -> dict[str, bytes]:
    """Return the files of `model/`. They include the backbone if it came from the user's file."""
    files, backbone = {WEIGHTS: weights}, features.backbone
    if backbone.weights:
        from safetensors.torch import save

        from labelmend.models.network import read_weights

        files[BACKBONE] = save(read_weights(backbone, features.endpoint))
        backbone = backbone.model_copy(
            update={"weights": BACKBONE, "digest": digest(files[BACKBONE])}
        )
    card = card.model_copy(update={"backbone": backbone, "weights_digest": digest(weights)})
    has_deep_images = any(sample.deep_peak for sample in dataset.samples)
    card.deep_white = dataset.deep_white if has_deep_images else 0
    card.format_version = FORMAT_VERSION if card.opinion else 1
    files[CARD] = card.model_dump_json(indent=2).encode()
    return {f"{FOLDER}/{name}": content for name, content in files.items()}


def load(address: str, endpoint: str) -> tuple[ModelCard, bytes]:
    """Return the card and the weights of a saved model.

    Args:
        address: A `model/` folder, or the results folder that holds one.
        endpoint: The URL of the S3 server, if the address is in a bucket.

    Raises:
        InputError: There is no model, it is damaged, or a later release saved it.
    """
    places = (open_store(place, endpoint) for place in (address, posixpath.join(address, FOLDER)))
    if not (store := next((place for place in places if place.exists(CARD)), None)):
        raise InputError(f"{address} holds no {CARD}; `labelmend mend` writes one in {FOLDER}/")
    card = load_versioned(ModelCard, store.read(CARD), f"{store.address}/{CARD}")
    weights = _read_verified(store, WEIGHTS, card.weights_digest)
    if card.backbone.weights:
        _read_verified(store, BACKBONE, card.backbone.digest)
        card.backbone = card.backbone.model_copy(update={"weights": f"{store.address}/{BACKBONE}"})
    return card, weights


def _read_verified(store: Store, name: str, expected_digest: str) -> bytes:
    if store.exists(name) and digest(content := store.read(name)) == expected_digest:
        return content
    raise InputError(f"{store.address}/{name} is absent, damaged or of another model")
