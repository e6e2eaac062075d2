"""The operations on masks that need no model."""

import posixpath
from collections.abc import Iterable

from labelmend.core.csv_cells import path_cell, to_csv
from labelmend.core.dataset import Finding, Sample
from labelmend.core.errors import InputError
from labelmend.core.predictions import ImagePrediction
from labelmend.data import mask_files
from labelmend.data.mask_edits import with_edits
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, Proposal, TaskLabels

FOLDER = "masks"


class MaskLabels(TaskLabels):
    """Masks, as reviews, exports and reports handle them."""

    display = "layers"
    unlabelled_note = "Images with no mask: {}. They are not ranked."

    def current_fix(self, fix: Finding, sample: Sample) -> Finding | None:
        classes = self.dataset.classes
        if not (fix.region and sample.mask and {fix.given_label, fix.proposed_label} <= {*classes}):
            return None
        return fix if classes.index(fix.given_label) in sample.mask.pixels else None

    def with_proposal(self, sample: Sample, proposal: Proposal, data: Store) -> ImageLabels:
        if predicted := proposal.prediction.mask:
            return ImageLabels(mask=mask_files.pixels_of(mask_files.from_base64(predicted)))
        assert self.dataset.mask_encoding
        fixed = with_edits(sample, self.dataset.classes, proposal.fixes, [])
        return ImageLabels(mask=mask_files.load(data, self.dataset.mask_encoding, fixed))

    def prediction_folders(self, images: list[str]) -> list[str]:
        mask_names(images)
        return [FOLDER]

    def prediction_files(self, predictions: dict[str, ImagePrediction]) -> dict[str, bytes]:
        names = mask_names(sample.image for sample in self.dataset.samples)
        files = {name: mask_files.from_base64(predictions[i].mask) for i, name in names.items()}
        rows = (
            (path_cell(image), name, f"{predictions[image].labels[0].confidence:.6f}")
            for image, name in names.items()
        )
        return files | {"predictions.csv": to_csv(("image", "mask", "confidence"), rows).encode()}


def mask_names(images: Iterable[str]) -> dict[str, str]:
    """Return the file for each image's predicted mask.

    Raises:
        InputError: Two names differ at most in letter case, which some file systems ignore.
    """
    names = {image: f"{FOLDER}/{posixpath.splitext(image)[0]}.png" for image in images}
    first_image: dict[str, str] = {}
    for image, name in names.items():
        if (other := first_image.setdefault(name.casefold(), image)) != image:
            raise InputError(f"{other} and {image} would both have the mask {name}; rename one")
    return names
