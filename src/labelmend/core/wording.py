"""Phrases that messages and reports share."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 image` and `2 images`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
