"""Parse the values in label files."""

import json
import math
import re
from typing import Any


class MalformedError(ValueError):
    """A label or a label file cannot be read. The message says why."""


def parse_json(content: bytes) -> Any:
    """Return the value in a JSON file.

    Raises:
        ValueError: It is not JSON, or it holds a lone surrogate, which could not be written again.
    """
    parsed = json.loads(content)
    may_hold_surrogates = re.search(rb"\\u[dD]|\xed|\0", content)
    if may_hold_surrogates:
        json.dumps(parsed, ensure_ascii=False).encode()
    return parsed


def xml_text(content: bytes) -> bytes | str:
    """Return an XML file in a form that Python's parser takes, which GBK and Shift JIS are not.

    Raises:
        ValueError: The file is not in the encoding that it declares.
        LookupError: There is no such encoding.
    """
    declared = re.match(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)", content)
    return content.decode(declared[1].decode()) if declared else content


def for_xml(text: str) -> str:
    """Replace the control characters, which no XML file can hold even if they are escaped."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text)


def number(value: object) -> float:
    """Return a number or its text as a finite float, or raise MalformedError."""
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise MalformedError(f"{str(value)[:40]!r} is not a number")
    return parsed


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """Return the image size that a file states, or None. Tools write 0 for an unknown size."""
    try:
        size = number(width), number(height)
    except MalformedError:
        return None
    return size if min(size) > 0 else None
