import io
import logging
import sys

import pytest

from labelmend.core import progress


@pytest.fixture
def logger(monkeypatch):
    """A logger that nobody has set up, unlike those under pytest."""
    monkeypatch.setattr(progress, "logger", logging.Logger("labelmend"))
    return progress.logger


def test_a_terminal_gets_a_bar_with_the_time_left(logger, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    assert list(progress.track("abc", "embed", 3)) == ["a", "b", "c"]
    assert all(part in screen.getvalue() for part in ("embed", "100%", "0:00:00"))


def test_progress_goes_to_standard_error_until_it_is_silenced(logger, capsys):
    list(progress.track("abc", "embed", 3))
    assert "embed: 3/3 in " in capsys.readouterr().err
    logger.setLevel(logging.WARNING)
    assert list(progress.track("abc", "embed", 3)) == ["a", "b", "c"]
    assert capsys.readouterr().err == ""


def test_a_caller_can_route_progress_to_its_own_log(caplog, capsys):
    with caplog.at_level(logging.INFO, "labelmend"):
        list(progress.track("abc", "embed", 3))
    assert caplog.messages[-1].startswith("embed: 3/3 in ")
    assert capsys.readouterr().err == ""
