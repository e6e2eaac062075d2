"""Decide which images no model of a run may train on, and which images models are compared on."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.source import stem
from labelmend.data.formats.split_names import split_mentioned
from labelmend.data.groups import group_keys, originals
from labelmend.data.thumbnails import NEAR_DUPLICATE_DISTANCE, nearest_distances

Flags = NDArray[np.bool_]
"""One value for each sample of the dataset."""
FIXED_CAMERA_SHARE = 0.5
"""If a larger share of the training images looks like held-out ones, the camera may be fixed."""
COPY_RATIO = 0.5
"""A copy is at most this share as far from its original as from any other held-out image."""
BARELY_NEAR = 0.99 * NEAR_DUPLICATE_DISTANCE
LEAKS_EVAL_SPLIT = "it is a copy, a near-duplicate or a group member of a validation or test image"
MIN_TRAINING_SHARE = 0.1
"""A run stops if a smaller share of the training split is left to train on."""


def mark_held_out(dataset: Dataset, settings: Settings) -> None:
    """Set `held_out` on the validation and test images, and on the images that would leak them.

    Copies and near-duplicates leak, whether they are labelled or not. So do the unlabelled members
    of a group that has no labelled training image. The dataset gets a note that counts them.

    Raises:
        InputError: Too few images are left to train on.
    """
    samples = dataset.samples
    in_eval_split = np.array([settings.is_held_out(sample.split) for sample in samples], bool)
    held_out = in_eval_split | _find_unlisted(dataset, settings)
    if settings.verb in ("mend", "select") and in_eval_split.any():
        held_out |= _find_leaks(dataset, settings, in_eval_split)
    for sample, flag in zip(samples, held_out.tolist(), strict=True):
        sample.held_out = flag
    if settings.verb == "mend" and in_eval_split.any():
        _note_left_out_of_comparison(dataset, settings)


def eval_splits(dataset: Dataset, settings: Settings) -> dict[str, list[Sample]]:
    """Return the images of each held-out split that a fair comparison can use.

    Left out are those that a model labelled, and the copies, near-duplicates and group members of
    images that are trained on or that are labelled in the training split.
    """
    usable = _select(dataset.samples, _comparable(dataset, settings))
    splits = {name: [s for s in usable if s.split == name] for name in ("val", "test")}
    return {name: split for name, split in splits.items() if any(s.class_ids for s in split)}


def unreadable_shared_files(dataset: Dataset) -> list[str]:
    """Return the label files that could not be read, and that are not named after one image."""
    image_stems = {stem(sample.image) for sample in dataset.samples}
    files = (f.file for f in dataset.lint if f.kind == "malformed_label" and not f.image)
    return [file for file in files if stem(file) not in image_stems]


def _find_unlisted(dataset: Dataset, settings: Settings) -> Flags:
    """Return the unlabelled images, if the label file of a held-out split could not be read.

    Any of them may belong to that split. `select` would have no pool without them, so it stops.
    """
    unlabelled = np.array([not sample.label_file for sample in dataset.samples], bool)
    for file in unreadable_shared_files(dataset) if unlabelled.any() else ():
        if settings.is_held_out(split_mentioned(stem(file)) or "train"):
            problem = f"{file} cannot be read, so any unlabelled image may be a held-out one"
            if settings.verb == "select":
                raise InputError(f"{problem}; repair or remove that file")
            dataset.notes.append(f"{problem}. No model learns from them.")
            return unlabelled
    return np.zeros_like(unlabelled)


def _comparable(dataset: Dataset, settings: Settings) -> Flags:
    samples = dataset.samples
    in_training = np.array(
        [not s.held_out or (s.split == "train" and bool(s.label_file)) for s in samples]
    )
    usable: Flags = ~in_training & [s.trainable and not s.model_labelled for s in samples]
    usable &= ~_share_a_key(originals(samples), in_training)
    usable &= ~_share_a_key(group_keys(samples, settings.group), in_training)
    usable &= _distances(dataset, usable, in_training)[:, 0] >= NEAR_DUPLICATE_DISTANCE
    return usable


def _note_left_out_of_comparison(dataset: Dataset, settings: Settings) -> None:
    labelled = sum(sample.trainable and sample.split != "train" for sample in dataset.samples)
    if left_out := labelled - _comparable(dataset, settings).sum():
        dataset.notes.append(
            f"The comparison of models leaves out {left_out} of the {labelled} labelled validation"
            " and test images, because they are copies, near-duplicates or group members of"
            " training images, or a model labelled them."
        )


def _find_leaks(dataset: Dataset, settings: Settings, in_eval_split: Flags) -> Flags:
    """Return which images of the training split would leak a held-out one."""
    samples, in_train = dataset.samples, ~in_eval_split
    # `mend` needs labelled images, whereas `select` can ask for the labels of any.
    is_select = settings.verb == "select"
    needed = in_train & [is_select or bool(sample.class_ids) for sample in samples]
    remedy = "split the dataset anew" if is_select else "train on all splits with --held-out none"
    if not needed.any():
        kind = "image" if is_select else "labelled image"
        message = f"every {kind} is in a validation or test split; {remedy}."
        raise InputError(" ".join([message, *dataset.notes]))

    look_alikes = _find_look_alikes(dataset, in_eval_split, needed)
    copies = in_train & _share_a_key(originals(samples), in_eval_split | look_alikes)
    # A group that the user has labelled on both sides stays so, and `eval_splits` leaves it out.
    groups = group_keys(samples, settings.group)
    labelled = np.array([bool(sample.label_file) for sample in samples])
    members = in_train & ~copies & _share_a_key(groups, in_eval_split)
    members &= ~_share_a_key(groups, in_train & labelled & ~copies)

    leaking = copies | members
    if leaking.any():
        causes = {"copies or near-duplicates": copies, "in the same group": members}
        counts = ", ".join(f"{cause}: {n.sum()}" for cause, n in causes.items() if n.any())
        detail = f"{counts}; the first is {_select(samples, leaking)[0].image}"
        if (~leaking[needed]).mean() < MIN_TRAINING_SHARE:
            raise InputError(
                f"too little is left to train on, because {leaking[needed].sum()} of the"
                f" {needed.sum()} training images would leak validation or test images"
                f" ({detail}); {remedy}"
            )
        dataset.notes.append(
            "Images that would leak a validation or test image, and so are neither trained on nor"
            f" labelled: {leaking.sum()} ({detail})."
        )
    return np.asarray(leaking)


def _find_look_alikes(dataset: Dataset, in_eval_split: Flags, needed: Flags) -> Flags:
    """Return which images of the training split are near-duplicates of held-out ones."""
    nearest, second = _distances(dataset, ~in_eval_split, in_eval_split).T
    alike: Flags = nearest < NEAR_DUPLICATE_DISTANCE
    if alike[needed].mean() <= FIXED_CAMERA_SHARE:
        return alike
    # An image that is about as close to several held-out images shares only their scene.
    same_scene = alike & (nearest > COPY_RATIO * second)
    if same_scene.any():
        dataset.notes.append(
            "Most training images look like held-out ones, as the frames of a fixed camera do."
            f" Those that share only the scene stay in training: {same_scene.sum()}."
        )
    return np.asarray(alike & ~same_scene)


def _share_a_key(keys: list[int], chosen: Flags) -> Flags:
    """Return which images have the key of any chosen image, including the chosen."""
    return np.isin(keys, np.array(keys)[chosen])


def _distances(dataset: Dataset, queries: Flags, references: Flags) -> NDArray[np.float32]:
    """Return `nearest_distances` with a row for each sample, which is infinite for non-queries.

    A cropped copy of a reference, or a frame next to one, counts as its near-duplicate.
    """
    samples = dataset.samples
    distances = np.full((len(samples), 2), np.inf, np.float32)
    if queries.any() and references.any():
        distances[queries] = nearest_distances(
            _select(samples, queries), _select(samples, references)
        )
    for first, second, distance in dataset.similar_pairs:
        for query, reference in ((first, second), (second, first)):
            nearest = distances[query, 0]
            if queries[query] and references[reference] and nearest >= NEAR_DUPLICATE_DISTANCE:
                distances[query] = min(distance, BARELY_NEAR), NEAR_DUPLICATE_DISTANCE
    return distances


def _select(samples: list[Sample], flags: Flags) -> list[Sample]:
    return [samples[row] for row in np.flatnonzero(flags)]
