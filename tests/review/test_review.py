"""Review in the single-file report with a real browser, and apply the saved decisions."""

import base64
import io
import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from typer.testing import CliRunner

import labelmend
from labelmend.cli.main import app
from labelmend.core.dataset import Finding
from labelmend.core.results import Mending
from labelmend.data.mask_files import write_layer
from labelmend.review import decisions
from labelmend.storage.stores import open_store
from reviews import Person, box_files, missing, publish, spurious, wrong_class
from support import boxes_of, encoded, find, framed, jpeg, picture, read, table, write

pytestmark = pytest.mark.slow


def opened(browser, out):
    return Person(browser, (out / "report.html").as_uri())


def save_decisions(person, folder):
    """Press `d`, and write the text that it offers into the folder. Return the file.

    The browser would write a download at a time of its own choosing, so the click is intercepted.
    """
    script = "document.getElementById('download').onclick = (event) => event.preventDefault()"
    person.browser.execute_script(script)
    person.press("d")
    text = person.get("#decisions").get_property("value")
    return write(folder, {"decisions.json": text}) / "decisions.json"


def answers(file):
    return {one.image: one.decision for one in decisions.parse(file.read_bytes(), "")}


@pytest.fixture
def report(tmp_path):
    return publish(tmp_path, box_files(), [missing(n, 0.9 - n / 100) for n in range(8)])


def test_decisions_are_kept_and_loaded_and_the_shown_command_applies_them(
    browser, report, tmp_path, monkeypatch
):
    ann = opened(browser, report)
    ann.press("vd")
    assert "no decision to save" in ann.get("#failure").text
    ann.press("aarar")
    ann.reload()
    assert ann.get("#decided-count").text == "5 of 8 reviewed"
    ann.press("v")
    assert ann.image == "5.jpg"
    file = save_decisions(ann, tmp_path)
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, shlex.split(ann.get("#file-text code").text)[1:])
    assert "Images reviewed: 5. Changed: 3." in done.stdout
    boxes = boxes_of(read(tmp_path / "out-reviewed/dataset"))
    assert [len(one) for one in boxes.values()] == [2, 2, 1, 2, 1, 1, 1, 1]

    bo = opened(browser, report)
    bo.press("v")
    bo.get("#load-file").send_keys(str(report / "summary.json"))
    bo.wait(lambda: "not a file of decisions" in bo.get("#failure").text)
    bo.get("#load-file").send_keys(str(file))
    bo.wait(lambda: bo.image == "5.jpg")
    assert answers(save_decisions(bo, tmp_path / "again")) == answers(file)
    assert browser.get_log("browser") == []


def test_a_file_of_version_1_is_loaded_and_saved_again(browser, report, tmp_path):
    ann = opened(browser, report)
    snapshot = json.loads(ann.get("li[data-snapshot]").get_attribute("data-snapshot"))
    old = {"format_version": 1, "decisions": [snapshot | {"decision": "accept"}]}
    ann.press("v")
    ann.get("#load-file").send_keys(str(write(tmp_path, {"old.json": old}) / "old.json"))
    ann.wait(lambda: ann.get("#proposals").text.startswith("Accepted"))
    ann.press("sa")
    assert answers(save_decisions(ann, tmp_path)) == {"0.jpg": "accept", "1.jpg": "corrected"}


def test_skipping_and_keys_after_the_end_change_nothing(browser, report, tmp_path):
    ann = opened(browser, report)
    ann.press("var", Keys.ESCAPE)
    ann.get("article .picture").click()
    ann.wait(lambda: ann.image == "0.jpg")
    ann.press("rs", "s" * 6, "aar", Keys.ENTER)
    assert "6 skipped images" in ann.get("#end").text
    assert answers(save_decisions(ann, tmp_path)) == {"0.jpg": "corrected", "1.jpg": "fine"}
    ann.press("u")
    assert ann.image == "1.jpg"
    assert answers(save_decisions(ann, tmp_path)) == {"0.jpg": "corrected"}


def test_one_press_decides_on_one_image(browser, report):
    ann = opened(browser, report)
    ann.press("v", Keys.SPACE)
    assert ann.image == "0.jpg"
    ActionChains(browser).click(ann.button("accept")).pause(0.1).click().perform()
    ann.press(Keys.SPACE)
    assert ann.image == "1.jpg"
    for is_repeat in (False, True, True, True):
        key = {"type": "keyDown", "key": "a", "autoRepeat": is_repeat}
        browser.execute_cdp_cmd("Input.dispatchKeyEvent", key)
        ann.wait()
    assert ann.image == "2.jpg"


def test_filters_hold_in_the_review_and_after_the_back_button(browser, tmp_path):
    findings = [missing(0), missing(1, 0.8), spurious(1, 0.7)]
    ann = opened(browser, publish(tmp_path, box_files(3), findings))
    Select(ann.get("#kind")).select_by_visible_text("extra box")
    assert ann.get("#visible-count").text == "1 image"
    ann.get("#start-review").click()
    ann.wait(lambda: ann.image == "1.jpg")
    assert "delete the box" in ann.button("accept").text
    ann.press("s")
    assert ann.image == ""
    browser.get("about:blank")
    browser.back()
    shown = {"": "3 images", "spurious": "1 image"}[ann.get("#kind").get_property("value")]
    ann.wait(lambda: ann.get("#visible-count").text == shown)


def test_completed_masks_are_filtered_by_class_and_show_their_certainty(browser, tmp_path):
    files, changes = {"classes.txt": "ground\nnut\nbolt\n"}, []
    for number in (1, 2):
        strokes = np.full((20, 40), 255, np.uint8)
        strokes[2], strokes[10] = 0, number
        files[f"images/{number}.jpg"] = jpeg(number)
        files[f"masks/{number}.png"] = encoded(Image.fromarray(strokes), "PNG")
        layer = write_layer(open_store(str(tmp_path / "cache")), np.full_like(strokes, number))
        mask = {"kind": "completed", "certainty": 0.61, "layers": [layer, layer]}
        changes.append(Finding(image=f"images/{number}.jpg", **mask))
    mending = Mending(changes=changes[:1], for_review=changes[1:])
    ann = opened(browser, publish(tmp_path, files, [], mending))
    assert [card.text.count("61%") for card in find(browser, "article")] == [1, 1]
    Select(ann.get("#class")).select_by_value("bolt")
    assert ann.get("#visible-count").text == "1 image"
    ann.get("#start-review").click()
    ann.wait(lambda: "61%" in ann.get("#proposals").text)
    assert ann.get("#picture img").get_attribute("src").startswith("data:image/jpeg")
    ann.press("a")
    file = save_decisions(ann, tmp_path)
    labelmend.apply(tmp_path / "data", tmp_path / "done", decisions=file, cache=tmp_path / "cache")
    written = np.asarray(Image.open(tmp_path / "done/dataset/masks/2.png"))
    assert (written[2] == 0).all() and (written[3:] == 2).all()


def test_class_labels_are_reviewed_worst_first_up_to_the_advised_stop(browser, tmp_path):
    names = ("nut", "bolt")
    files = {f"{names[n % 2]}/{n}.jpg": encoded(picture(n, (400, 400))) for n in range(40)}
    findings = [
        wrong_class(f"{names[n % 2]}/{n}.jpg", names[n % 2], names[1 - n % 2], 0.49 - n / 100)
        for n in range(34)
    ]
    ann = opened(browser, publish(tmp_path, files, findings))
    stop = int(ann.get("#rank").text.split()[0])
    assert sorted(int(rank.text) for rank in find(browser, ".rank")) == [*range(1, stop + 1)]
    assert stop > 20
    ann.press("v")
    assert ann.get("#picture img").get_property("naturalWidth") == 384
    for number in range(3):
        assert ann.image.endswith(f"/{number}.jpg")
        ann.press("r")


def test_a_small_object_in_a_large_photo_is_shown_at_its_own_size(browser, tmp_path):
    findings = [missing(0, xyxy=(0.5, 0.5, 0.52, 0.52))]
    ann = opened(browser, publish(tmp_path, box_files(1, (4000, 3000)), findings))
    ann.press("vz")
    _, detail = find(browser, "#picture img")
    crop = Image.open(io.BytesIO(base64.b64decode(detail.get_attribute("src").partition(",")[2])))
    pixels = 4000 * detail.rect["width"] / ann.get("#picture").rect["width"]
    assert crop.width == pytest.approx(pixels, abs=1) and crop.width > 80


def test_in_a_narrow_window_the_buttons_stay_in_place_and_on_the_screen(browser, tmp_path):
    files = box_files(3) | {"1.jpg": encoded(picture(1, (100, 900)))}
    out = publish(tmp_path, files, [missing(0), spurious(1, 0.8), missing(1, 0.7)])
    size = {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        ann, layouts = opened(browser, out), []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
        for key in "vss":
            ann.press(key)
            layouts.append([one.rect for one in find(browser, "#answers button, #tools button")])
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert layouts[0] == layouts[1] == layouts[2]
    assert all(r["x"] >= 0 and r["x"] + r["width"] <= 390 for r in layouts[0])
    assert all(r["y"] + r["height"] <= 700 for r in layouts[0])


def test_in_kubeflows_frame_decisions_are_copied(browser, report, tmp_path):
    framed(browser, report, tmp_path)
    ann = Person(browser)
    browser.execute_script("document.getElementById('start-review').click()")
    ann.wait(lambda: "cannot keep" in ann.get("#progress").get_property("textContent"))
    for key in "ard":
        ann.get("#stage").send_keys(key)
        ann.wait()
    text = ann.get("#decisions").get_property("value")
    assert [one.decision for one in decisions.parse(text.encode(), "")] == ["corrected", "fine"]


def test_decisions_change_the_mended_dataset_and_its_later_audits(
    browser, classified, classes_mended, tmp_path
):
    """One fix is rejected, and one that mend is too unsure of is accepted."""
    data = shutil.copytree(classified[0], tmp_path / "data")
    labelmend.audit(data, tmp_path / "audit", labels="shape,marks")
    ann = opened(browser, tmp_path / "audit")
    ann.press("v")
    for _ in range(3):
        ann.press({"0.png": "a", "1.png": "r"}.get(ann.image, "s"))
    file = save_decisions(ann, tmp_path)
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
