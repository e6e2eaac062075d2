"""Review fixes in the report with a real browser, and apply the saved decisions."""

import shutil
from urllib.parse import unquote

import pytest
from selenium.webdriver import ActionChains

import labelmend
from labelmend.core.results import Mending
from labelmend.review import decisions
from labelmend.review.apply import Review
from support import (
    find,
    framed,
    read,
    table,
    write,
)

pytestmark = pytest.mark.slow


def press(browser, keys):
    ActionChains(browser).send_keys(keys).perform()


def save_decisions(browser, folder):
    """Press `d`, and write the download that it starts into the folder. Return the file.

    The browser would write the file at a time of its own choosing, so the click is intercepted.
    """
    browser.execute_script(
        """document.getElementById("download").addEventListener("click", (event) => {
            window.started = [event.target.download, event.target.href];
            event.preventDefault();
        });"""
    )
    press(browser, "d")
    name, url = browser.execute_script("return window.started")
    content = unquote(url.removeprefix("data:application/json,"))
    return write(folder, {name: content}) / "decisions.json"


def test_decisions_change_the_mended_dataset_and_its_later_audits(
    browser, classified, classes_mended, tmp_path
):
    """One fix is rejected, and one that mend is too unsure of is accepted."""
    data = shutil.copytree(classified[0], tmp_path / "data")
    labelmend.audit(data, tmp_path / "audit", labels="shape,marks")
    browser.get_log("browser")
    browser.get((tmp_path / "audit/report.html").as_uri())
    press(browser, "v")
    for _ in range(3):
        name = find(browser, "#current-card li .name")[0].text
        press(browser, {"0.png": "a", "1.png": "r"}.get(name, "s"))
    file = save_decisions(browser, tmp_path)
    assert browser.get_log("browser") == []

    labelmend.mend(data, tmp_path / "out", decisions=file, confidence=1, labels="shape,marks")
    [change] = table(tmp_path / "out/changes.csv")
    assert (change["image"], change["proposed_label"]) == ("0.png", "ball")
    mended = shutil.copytree(tmp_path / "out/dataset", tmp_path / "mended")
    summary = labelmend.audit(mended, tmp_path / "audit", labels="shape,marks")
    assert summary.counts.model_labelled_images == 0
    assert [row["image"] for row in table(tmp_path / "audit/findings.csv")] == ["2.png"]

    # The rejection lapses once the label that it was about has changed.
    text = (mended / "labels.csv").read_text()
    write(mended, {"labels.csv": text.replace("\n1.png,train,ball", "\n1.png,train,cone")})
    labelmend.audit(mended, tmp_path / "audit", labels="shape,marks")
    assert "1.png" in [row["image"] for row in table(tmp_path / "audit/findings.csv")]


def test_in_kubeflows_frame_boxes_are_zoomed_and_decisions_copied(
    browser, drawn, audited, tmp_path
):
    framed(browser, audited[0], tmp_path)
    browser.execute_script("document.getElementById('start-review').click()")
    before = find(browser, "#current-card img")[0].rect["width"]
    find(browser, "#review-dialog button")[0].send_keys("z")
    size = "return document.querySelector('#current-card img').getBoundingClientRect().width"
    assert browser.execute_script(size) >= 1.99 * before
    find(browser, "#review-dialog button")[0].send_keys("aaaaaad")
    text = find(browser, "#decisions")[0].get_property("value")
    fixes = Review(decisions.parse(text.encode(), "copied"), read(drawn[0])).apply_to(
        Mending(changes=[], for_review=[])
    )
    findings = [(row["image"], row["kind"]) for row in table(audited[0] / "findings.csv")]
    assert len(fixes.changes) == 6
    assert (fixes.changes[0].image, fixes.changes[0].kind) == findings[0]
