"""Ask a pretrained model which classes it sees. Its outputs are stored as features are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelmend.core.errors import LabelmendError
from labelmend.core.geometry import Floats, from_window
from labelmend.core.hashing import digest
from labelmend.core.opinions import PRETRAINED, Pretrained, SecondOpinion
from labelmend.models.backbone import download_error
from labelmend.models.embedding import Embedder
from labelmend.models.features import (
    PREPROCESSING_LIBRARIES,
    PREPROCESSING_MODULES,
    FeatureStore,
)
from labelmend.models.views import Views
from labelmend.storage import entries
from labelmend.storage.keys import source_digest

CONFIG, WEIGHTS = "config.json", "model.safetensors"
UNKNOWN_LOGIT = -12.0
"""A detector's log-odds for a class that it was not asked about."""


class Answer(NamedTuple):
    """What a model sees in some windows of one image."""

    xyxy: Floats
    """[boxes, 4], in fractions of the image. A classifier's boxes are the windows themselves."""
    logits: Floats
    """[boxes, classes]: a detector's log-odds of each class, or a classifier's softmax logits."""


def ask(opinion: SecondOpinion, wanted: list[Views], features: FeatureStore) -> Iterator[Answer]:
    """Yield the model's answer for each of `wanted`. A detector takes one window of an image."""
    outputs = outputs_of(opinion, features)
    outputs.fill_gaps(([views] for views in wanted), f"ask {opinion.pretrained.title}")
    texts = name_embeddings(opinion, features) if opinion.model == "siglip" else None
    columns = _columns(opinion)
    for views, stored in zip(wanted, outputs.load(wanted), strict=True):
        if texts is not None:
            yield Answer(np.array(views.windows), stored[:, 0].astype(float) @ texts.T)
        else:
            [rows], [window] = stored.astype(float), views.windows
            logits = np.where(columns >= 0, rows[:, 4:][:, columns], UNKNOWN_LOGIT)
            yield Answer(from_window(rows[:, :4], window).clip(0, 1), logits)


def outputs_of(opinion: SecondOpinion, features: FeatureStore) -> FeatureStore:
    """Return the store of the model's raw outputs, which lies beside the backbone's features."""
    # Only OWL-ViT's outputs depend on the names. The others' outlast a change to the classes.
    names = opinion.names if opinion.model == "owl-vit" else ()
    key = digest(json.dumps([opinion.pretrained.revision, names, _code_digest()]).encode())[:16]
    if (folder := f"{opinion.model}-{key}") not in features.others:
        outputs = _Outputs(
            features.store,
            features.image_loader,
            features.backbone,
            shards=features.shards,
            shard_numerics=features.shard_numerics,
            opinion=opinion,
        )
        outputs.backbone_folder = f"features/{folder}"
        features.others.setdefault(folder, outputs)
    return features.others[folder]


def name_embeddings(opinion: SecondOpinion, features: FeatureStore) -> Floats:
    """Return SigLIP's [classes, width], whose products with an image's embedding are logits."""
    key = digest(json.dumps([opinion.pretrained.revision, opinion.names, _code_digest()]).encode())
    entry = f"models/{key}"
    if (arrays := entries.read_arrays(features.store, entry)) is None:
        from labelmend.models.opinion_networks import embed_names

        arrays = {"embeddings": embed_names(download(opinion.pretrained), opinion.names)}
        entries.write_arrays(features.store, entry, arrays)
    return arrays["embeddings"].astype(float)


@cache
def detr_classes() -> list[str]:
    """Return the name of each of DETR's outputs. They are COCO's classes, with gaps."""
    config = json.loads(_download_file(PRETRAINED["detr"], CONFIG).read_bytes())
    names = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    return ["" if name == "N/A" else name for name in names]


def download(model: Pretrained) -> Path:
    """Return the folder of a model's files, and fetch those that are not on this machine yet.

    Raises:
        LabelmendError: They cannot be fetched.
    """
    files = [_download_file(model, name) for name in (CONFIG, WEIGHTS, *model.tokenizer_files)]
    return files[0].parent


def _download_file(model: Pretrained, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model.repository, name, revision=model.revision))
    except Exception as error:  # The Hub's client raises errors of many types.
        cause = download_error(model.repository, error)
        raise LabelmendError(f"{cause}; --effort quick does without this model") from error


@dataclass
class _Outputs(FeatureStore):
    """A feature store that a second opinion's network fills, in place of the backbone."""

    opinion: SecondOpinion = field(kw_only=True)

    def embedder(self) -> Embedder:
        from labelmend.models.opinion_networks import load_network

        opinion = self.opinion
        return load_network(opinion, lambda: download(opinion.pretrained), self.backbone.name)


def _columns(opinion: SecondOpinion) -> np.ndarray:
    """Return the column of each class among a detector's logits, or -1 if it has none."""
    known = detr_classes() if opinion.model == "detr" else [name for name in opinion.names if name]
    column_of = {name: column for column, name in enumerate(known) if name}
    return np.array([column_of.get(name, -1) for name in opinion.names])


@cache
def _code_digest() -> str:
    modules = (*PREPROCESSING_MODULES, "models/opinion_networks.py")
    return source_digest(modules, (*PREPROCESSING_LIBRARIES, "transformers"))
