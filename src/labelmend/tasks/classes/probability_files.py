"""Write the held-out class probabilities of an audit, and read those of `--predictions`."""

import csv
import io
import zipfile
from collections import Counter, defaultdict
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError
from labelmend.core.results import ImageScore
from labelmend.tasks.classes.arrays import Probabilities
from labelmend.tasks.label_noise import Floats

FILE = "probabilities.npz"
NO_PREDICTIONS = "cannot judge: --predictions has no row for it"


def probability_files(dataset: Dataset, log_probabilities: Floats) -> dict[str, bytes]:
    """Return the file with a row for each labelled image, given a row for each sample."""
    rows = [row for row, sample in enumerate(dataset.samples) if sample.labels]
    samples, file = [dataset.samples[row] for row in rows], io.BytesIO()
    names = np.array([*dataset.classes, ""])
    labels = [
        names[[head.first + given if (given := head.given(s)) >= 0 else -1 for s in samples]]
        for head in dataset.heads
    ]
    np.savez(
        file,
        images=np.array([sample.image for sample in samples], str),
        labels=labels[0] if len(labels) == 1 else np.array(labels, str).T,
        classes=names[:-1],
        heads=np.array([head.name for head in dataset.heads for _ in head.classes], str),
        probabilities=np.exp(log_probabilities[rows]).astype(np.float32),
    )
    return {FILE: file.getvalue()}


def without_uncovered(
    dataset: Dataset, is_predicted: NDArray[np.bool_]
) -> tuple[Dataset, list[ImageScore]]:
    """Return the dataset less the labels that have no prediction, and those images' entries."""
    samples, entries = list(dataset.samples), []
    for row, sample in enumerate(samples):
        if sample.labels and not is_predicted[row]:
            samples[row] = sample.model_copy(update={"labels": [], "damaged": False})
            entries.append(
                ImageScore(
                    image=sample.image,
                    score=0,
                    reason=NO_PREDICTIONS,
                    expected_errors=0,
                    findings=[],
                    judged=False,
                )
            )
    return dataset.model_copy(update={"samples": samples}), entries


def read_probabilities(content: bytes, file: str, dataset: Dataset) -> dict[str, Floats]:
    """Parse a file of class probabilities, and match its images and classes to a dataset's.

    Args:
        content: A `.npz` file with the arrays `images`, `classes` and `probabilities`, or a CSV
            file with the column `image` and one for each class.
        file: Its name.
        dataset: The dataset that the predictions are for.

    Returns:
        By the path of each image in the file, the log-probability of each of the dataset's classes.

    Raises:
        InputError: The file is of another kind, or does not fit the dataset.
    """
    try:
        parse = _parse_npz if file.lower().endswith(".npz") else _parse_csv
        images, classes, values = parse(content)
        if not images or values.shape != (len(images), len(classes)):
            raise ValueError(
                f"{len(images)} images and {len(classes)} classes, {values.shape} values"
            )
    except (ValueError, LookupError, TypeError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} must be a .npz file with the arrays images, classes and probabilities, or a"
            f" CSV file with the column image and one for each class ({error})"
        ) from error
    columns = _columns(classes, file, dataset)
    logits = np.empty((len(images), len(columns)))
    for head in dataset.heads:
        # A model may know more classes than the dataset has, so the sums are checked with them.
        of_head = columns[head.first : head.first + len(head.classes)]
        checked = list(range(len(classes))) if len(dataset.heads) == 1 else of_head
        probabilities = Probabilities.checked(values[:, checked], f"the probabilities in {file}")
        kept = probabilities.logits(slice(None))[:, [checked.index(column) for column in of_head]]
        head.part_of(logits)[:] = kept - np.logaddexp.reduce(kept, 1, keepdims=True)
    return dict(zip(_paths(images, file, dataset), logits, strict=True))


def _parse_npz(content: bytes) -> tuple[list[str], list[str], Floats]:
    arrays = np.load(io.BytesIO(content))  # It refuses pickles.
    images, classes = (arrays[name].astype(str).ravel().tolist() for name in ("images", "classes"))
    return images, classes, arrays["probabilities"].astype(float)


def _parse_csv(content: bytes) -> tuple[list[str], list[str], Floats]:
    header, *rows = filter(None, csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    column = header.index("image")
    images = [row.pop(column) for row in (header, *rows)]
    return images[1:], header, np.array(rows, float)


def _columns(classes: list[str], file: str, dataset: Dataset) -> list[int]:
    """Return the file's column for each of the dataset's classes."""
    if classes == dataset.classes:
        return list(range(len(classes)))
    counts = Counter(classes)
    if name := next((name for name in dataset.classes if counts[name] != 1), None):
        problem = "several columns" if counts[name] else "no column"
        raise InputError(f"{file} has {problem} for the class '{name}'")
    return [classes.index(name) for name in dataset.classes]


def _paths(images: list[str], file: str, dataset: Dataset) -> list[str]:
    """Return the dataset's path for each of the file's: the same, its end, or a longer one."""
    known, by_ending = {sample.image for sample in dataset.samples}, defaultdict(list)
    for path in known:
        for ending in _endings(path):
            by_ending[ending].append(path)
    paths = []
    for image in images:
        endings = _endings(image.replace("\\", "/"))
        matches = [ending for ending in endings if ending in known][:1]
        matches = matches or by_ending[next(iter(endings), "")]
        if len(matches) != 1:
            problem = "several images" if matches else "no readable image"
            raise InputError(f"'{image}' in {file} names {problem}")
        paths += matches
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{file} has several rows for {repeated[0]}")
    return paths


def _endings(path: str) -> list[str]:
    parts = PurePosixPath(path).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
