"""Identify the pretrained network that computes the features, without loading it."""

import json
import posixpath
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest
from labelmend.core.options import BACKBONE
from labelmend.storage.stores import locate
from labelmend.storage.transfer import file_digest

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
HUB_PREFIX = "hf-hub:"


class Backbone(BaseModel):
    """An architecture and its weights."""

    model_config = ConfigDict(frozen=True)

    name: str = BACKBONE
    """The name that `timm.create_model` takes."""
    weights: str = ""
    """The address of a file that takes the place of the published weights."""
    digest: str = ""
    """The SHA-256 of that file."""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """`mean` and `std` normalise the pixels. If they are empty, timm's for this name apply."""

    @property
    def folder(self) -> str:
        """The name of the folder that holds its features in the cache."""
        key = digest(self.model_dump_json(exclude={"weights"}).encode())[:16]
        safe_name = re.sub(r"[^\w.]", "-", self.name)
        return f"{safe_name}-{key}"


def find_backbone(option: str, endpoint: str = "") -> Backbone:
    """Resolve the value of `--backbone` to one exact set of weights.

    Cached features and saved models are valid only for those weights. A file is therefore named
    with its digest, a Hub repository with its commit, and a timm model with its pretrained tag.

    Args:
        option: A timm name, `hf-hub:OWNER/NAME`, a file of weights, or a folder in which timm saved
            a model. A file's architecture comes from the `config.json` beside it, or else from
            the file's name.
        endpoint: The URL of the S3 server, if the file is in a bucket.

    Raises:
        InputError: The file does not exist, or its `config.json` is not timm's.
        LabelmendError: The Hub repository cannot be read.
    """
    if option.startswith(HUB_PREFIX):
        return Backbone(name=_with_commit(option))
    if option.endswith(WEIGHT_SUFFIXES):
        return _from_file(option, endpoint)
    if "/" in option or Path(option).is_dir():
        return _from_file(posixpath.join(option, "model.safetensors"), endpoint)
    return Backbone(name=_with_tag(option))


def download_error(name: str, error: Exception) -> LabelmendError:
    """Return the error to raise when a published model cannot be loaded."""
    return LabelmendError(f"cannot load {name} from huggingface.co: {first_line(error)}")


def first_line(error: Exception) -> str:
    """Return the start of a library's error message, which may run to pages."""
    return str(error).strip().partition("\n")[0][:300]


def _with_commit(name: str) -> str:
    """Add the commit to a Hub name, because its owner may push other weights under that name."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    try:
        config = hf_hub_download(repository, "config.json", revision=revision or None)
    except Exception as error:  # The Hub's client raises errors of many types.
        raise download_error(name, error) from error
    # The client stores a file as snapshots/COMMIT/FILE, and finds it there when it is offline.
    return f"{HUB_PREFIX}{repository}@{Path(config).parent.name}"


def _with_tag(name: str) -> str:
    """Add the default pretrained tag to a timm name, because a later timm may have another."""
    if "." in name:
        return name
    from timm.models import get_pretrained_cfg

    config = get_pretrained_cfg(name)
    return f"{name}.{config.tag}" if config and config.tag else name


def _from_file(address: str, endpoint: str) -> Backbone:
    store, file = locate(address, endpoint)
    if not store.exists(file):
        raise InputError(f"there is no file {address}")
    fields = {"name": Path(file).stem, "weights": address, "digest": file_digest(store, file)}
    try:
        if store.exists("config.json"):
            config = json.loads(store.read("config.json"))
            fields["name"] = config["architecture"]
            pretrained = config["pretrained_cfg"]
            fields |= {key: pretrained[key] for key in ("mean", "std") if key in pretrained}
        return Backbone.model_validate(fields)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{store.address}/config.json is not timm's: {error!r}") from error
