"""Failures that are told to the user in one line."""


class LabelmendError(Exception):
    """The run failed for a cause that the message names."""

    exit_status = 1


class InputError(LabelmendError):
    """The dataset, an address or an option cannot be used as given."""

    exit_status = 2
