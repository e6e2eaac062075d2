"""The result of one of `doctor`'s checks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """What a check observed, and what to do if it failed."""

    name: str
    found: str
    """What was observed, in words."""
    fix: str = ""
    """What to do about it. It is empty if the check passes."""
