"""The manual's links lead somewhere, and the tutorial's commands print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def without_decimals_and_times(output):
    """Mask what depends on the processor or the day. Counts and names must match exactly."""
    return re.sub(r"\d+\.\d+|[\d-]+ [\d:]+ UTC", "#", output)


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    transcript = "".join(re.findall(r"^```console\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL))
    steps = [step.split("\n", 1) for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LC_COLLATE": "C"}
    progress = ""
    for command, shown in steps:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert without_decimals_and_times(done.stdout) == without_decimals_and_times(shown)
        progress += done.stderr
    assert "embed: 80/80 in " in progress and "\x1b" not in progress
