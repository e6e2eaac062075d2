"""Read the YAML or JSON files that `--params` and `--defaults` name."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from labelmend.cluster.parameters import PARAMETERS_BY_VERB, ClusterParameters, RunParameters
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings

FilePath = str | os.PathLike[str]


def read_defaults(file: FilePath) -> dict[str, Any]:
    """Return the cluster parameters that a file sets.

    Raises:
        InputError: The file cannot be read, or a parameter in it cannot be used.
    """
    values = _read_mapping(file)
    try:
        return ClusterParameters.parse(**values).model_dump(exclude_unset=True)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def read_run_parameters(file: FilePath, verb: str, defaults: dict[str, Any]) -> RunParameters:
    """Return the parameters of one run, checked as far as that is possible without the dataset.

    Args:
        file: The file of parameters.
        verb: The name of the pipeline.
        defaults: The values of the parameters that the file leaves out.

    Raises:
        InputError: The file cannot be read, or a parameter in it cannot be used.
    """
    values, schema = _read_mapping(file), PARAMETERS_BY_VERB[verb]
    unknown = values.keys() - schema.model_fields.keys()
    try:
        if misplaced := sorted(unknown & Settings.model_fields.keys()):
            raise InputError(f"{misplaced[0]} belongs under options")
        parameters = schema.parse(**defaults | values)
        parameters.settings()
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return parameters


def guess_verb(file: FilePath) -> str:
    """Return the pipeline that a file is for. A file for mend cannot be told from one for audit."""
    values = _read_mapping(file)
    if "model" in values:
        return "predict"
    return "select" if "budget" in values else "audit"


def _read_mapping(file: FilePath) -> dict[str, Any]:
    """Return the names and values in a file, leaving out those whose value is null."""
    try:
        content = Path(file).read_bytes()
        values, tree = yaml.safe_load(content), yaml.compose(content, yaml.SafeLoader)
    except (OSError, yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {file}: {error}") from error
    if not (tree and isinstance(values, dict) and all(isinstance(name, str) for name in values)):
        raise InputError(f"{file} must hold lines such as `data: s3://bucket/prefix`")
    for name, count in Counter(key.value for key, _ in tree.value).items():
        if count > 1:  # YAML would silently take the last
            raise InputError(f"{file}: {name} is given twice")
    return {name: value for name, value in values.items() if value is not None}
