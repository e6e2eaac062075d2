"""Which pretrained network makes the features. Naming one does not load it."""

import json
import posixpath
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.settings import BACKBONE
from labelmend.storage.stores import locate
from labelmend.storage.transfer import file_digest

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class Backbone(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str = BACKBONE
    """As timm knows it."""
    weights: str = ""
    """The address of a file that takes the place of the published weights."""
    digest: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """How pixels are normalised, where that is not as timm has it for this name."""

    @property
    def folder(self) -> str:
        """The name of the folder that holds its features in the cache."""
        key = digest(self.model_dump_json(exclude={"weights"}).encode())[:16]
        return "".join(c if c.isalnum() or c in "._" else "-" for c in self.name) + f"-{key}"


def find_backbone(given: str, endpoint: str = "") -> Backbone:
    """Resolve a timm name, a file of weights, or a folder in which timm saved a model.

    A file's architecture is told by the `config.json` beside it, or else by the file's name.
    """
    is_file = given.endswith(WEIGHT_SUFFIXES)
    if given.startswith("hf-hub:") or not (is_file or "/" in given or Path(given).is_dir()):
        return Backbone(name=given)
    weights = given if is_file else posixpath.join(given, "model.safetensors")
    store, file = locate(weights, endpoint)
    if not store.exists(file):
        raise InputError(f"there is no file {weights}")
    stated = {"name": Path(file).stem, "weights": weights, "digest": file_digest(store, file)}
    try:
        if store.exists("config.json"):
            config = json.loads(store.read("config.json"))
            stated |= {"name": config["architecture"]}
            stated |= {k: v for k, v in config["pretrained_cfg"].items() if k in ("mean", "std")}
        return Backbone.model_validate(stated)
    except (ValueError, LookupError, TypeError, AttributeError, ValidationError) as error:
        raise InputError(f"{store.address}/config.json is not timm's: {error!r}") from error
