"""The lint about a dataset as a whole, which `check` and the verbs that train report alike."""

from collections import Counter
from collections.abc import Iterator

from labelmend.core.dataset import Dataset, Finding
from labelmend.data.appearance import defect_lint
from labelmend.data.duplicates import split_leaks

MIN_TRAINING_IMAGES = 5
"""A class in fewer training images is reported as rare."""
ClassCounts = dict[str, Counter[str]]
"""For each class, the number of images in each split that have it."""


def image_lint(dataset: Dataset) -> list[Finding]:
    """Return the copies, the leaks between splits, and the blank, dark or blurred images."""
    return [*_copies(dataset), *_similar_leaks(dataset), *defect_lint(dataset.samples)]


def count_classes(dataset: Dataset) -> ClassCounts:
    """Count the images of each class in each split."""
    counts = {name: Counter[str]() for name in dataset.classes}
    for sample in dataset.samples:
        for label in sample.class_ids:
            counts[dataset.classes[label]][sample.split] += 1
    return counts


def rare_classes(dataset: Dataset) -> Iterator[Finding]:
    """Yield a finding for each class that too few training images have."""
    for name, images in count_classes(dataset).items():
        if images["train"] < MIN_TRAINING_IMAGES:
            detail = f"{name} is in {images['train']} training images, of {images.total()} in all"
            yield Finding(image="", kind="rare_class", given_label=name, detail=detail)


def _copies(dataset: Dataset) -> Iterator[Finding]:
    """Yield a finding for each copy of a picture after the first."""
    for indices in dataset.copies:
        first, *copies = (dataset.samples[index].image for index in indices)
        for image in copies:
            detail = f"the same picture as {first}"
            yield Finding(image=image, kind="duplicate_image", file=image, detail=detail)


def _similar_leaks(dataset: Dataset) -> list[Finding]:
    """Return the leaks between splits that reading, which compares only copies, has not found."""
    reported = {finding.image for finding in dataset.lint if finding.kind == "split_leak"}
    closest_first = sorted(dataset.similar_pairs, key=lambda pair: pair[2])
    leaks = split_leaks(dataset.samples, (pair[:2] for pair in closest_first), "very like")
    return [leak for leak in leaks if leak.image not in reported]
