"""Turn the names of classes into words that a pretrained model can read."""

import re

import yaml

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError
from labelmend.data.tags import composed


def plain_words(name: str) -> str:
    """Return a name such as `03_TomatoSauce` as `tomato sauce`, or "" if it holds no word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", composed(name))
    words = re.sub(r"^\d+ ", "", spaced.strip()).lower()
    return words if re.search(r"[^\W\d]{2}|[^\x00-\x7f]", words) else ""


def parse_descriptions(content: bytes, file: str) -> dict[str, str]:
    """Return the description of each class that the file of `--descriptions` names.

    Raises:
        InputError: The file is not a YAML map from names to text.
    """
    try:
        # This loader keeps all scalars as text, so that `0` and `no` are class names.
        document = yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"cannot read {file}: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict) or not all(isinstance(v, str) for v in document.values()):
        raise InputError(f"{file} must have a line for each class, as in 'RBC: red blood cell'")
    return {composed(name): " ".join(text.split()) for name, text in document.items()}


def class_words(dataset: Dataset, descriptions: dict[str, str]) -> tuple[str, ...]:
    """Return each class in words: its description, or else its name. It is "" if it has neither.

    Raises:
        InputError: A description is of no class of the dataset.
    """
    # In a table of several columns, the dataset's names have the column's before them.
    short_names = [name for head in dataset.heads for name in head.classes] or dataset.classes
    spellings = [
        (composed(full), composed(short))
        for full, short in zip(dataset.classes, short_names, strict=True)
    ]
    if unknown := descriptions.keys() - {name for pair in spellings for name in pair}:
        raise InputError(f"--descriptions names {min(unknown)}, which is no class of the dataset")
    absent_tags = {head.first for head in dataset.heads if head.tag}
    return tuple(
        (descriptions.get(full) or descriptions.get(short) or plain_words(short)).lower()
        if index not in absent_tags
        else ""
        for index, (full, short) in enumerate(spellings)
    )
