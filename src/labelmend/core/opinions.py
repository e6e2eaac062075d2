"""Name the pretrained models that a run asks for a second opinion, and what it asks them."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

ModelName = Literal["siglip", "owl-vit", "detr"]


class Pretrained(NamedTuple):
    """One exact set of weights on the Hugging Face Hub."""

    title: str
    repository: str
    revision: str
    tokenizer_files: tuple[str, ...] = ()


PRETRAINED: dict[ModelName, Pretrained] = {
    "siglip": Pretrained(
        "SigLIP 2",
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        ("tokenizer.json", "tokenizer_config.json"),
    ),
    "owl-vit": Pretrained(
        "OWL-ViT",
        "google/owlvit-base-patch32",
        "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
        ("merges.txt", "special_tokens_map.json", "tokenizer_config.json", "vocab.json"),
    ),
    "detr": Pretrained(
        "DETR", "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    ),
}
"""All three are under the Apache License 2.0."""


class SecondOpinion(BaseModel):
    """A pretrained model, which knows the classes by name and has seen none of the labels."""

    model_config = ConfigDict(frozen=True)

    model: ModelName
    names: tuple[str, ...]
    """What the model calls each of the dataset's classes. It is not asked about an empty name."""
    grid: int = Field(ge=2, le=256)
    """The size of the views that it sees, in the backbone's patches."""

    @property
    def pretrained(self) -> Pretrained:
        return PRETRAINED[self.model]


class SecondOpinions(BaseModel):
    """The models that have proved worth asking about a dataset."""

    model_config = ConfigDict(frozen=True)

    classifier: SecondOpinion | None = None
    """Names the class of a whole image, or of the object in a box."""
    detector: SecondOpinion | None = None
    """Finds the objects in an image."""

    def titles(self) -> list[str]:
        return [one.pretrained.title for one in (self.detector, self.classifier) if one]
