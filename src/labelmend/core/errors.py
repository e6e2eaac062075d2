"""The failures that users are meant to see, each with its exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class LabelmendError(Exception):
    """The run failed for a cause that the message names."""

    exit_status = 1


class InputError(LabelmendError):
    """The dataset, an address or an option cannot be used as given."""

    exit_status = 2


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn an expected failure into one line on stderr and the matching exit status."""
    try:
        yield
    except (LabelmendError, OSError) as error:
        print("labelmend:", *str(error).split(), file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
