"""Read the versioned JSON files that users keep from one release to the next."""

import json

from pydantic import BaseModel, ValidationError

from labelmend.core.errors import InputError


def load_versioned[Stored: BaseModel](model: type[Stored], content: bytes, name: str) -> Stored:
    """Parse a stored JSON file, after checking that this release knows its format.

    Args:
        model: The file's schema. The default of its `format_version` is the newest known version.
        content: The bytes of the file.
        name: What messages call the file.

    Raises:
        InputError: The file is damaged, is of another kind, or comes from a later release.
    """
    try:
        document = json.loads(content)
        if document["format_version"] > model.model_fields["format_version"].default:
            raise InputError(f"{name} was saved by a later labelmend; upgrade to open it")
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise InputError(f"{name} is damaged: {field}: {fault['msg']}") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or labelmend did not save it: {error!r}") from error
