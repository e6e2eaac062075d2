"""Review in the served app with a real browser, through to the written dataset."""

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import labelmend
from class_datasets import labels_of
from labelmend.data.mask_edits import region_fixes
from reviews import CORNER, Person, box_files, missing, publish, served, spurious, wrong_class
from support import (
    MIDDLE,
    boxes_of,
    encoded,
    find,
    jpeg,
    picture,
    read,
    table,
    tiny_backbone,
    write,
)


def applied(root, **options):
    labelmend.apply(root / "data", root / "reviewed", decisions=root / "out", **options)
    return read(root / "reviewed/dataset", verb="check", **options)


def near(label, xyxy, within=0.01):
    return label, pytest.approx(xyxy, abs=within)


def test_boxes_are_edited_with_the_mouse_and_the_keyboard(browser, tmp_path):
    findings = [missing(0, 0.95), spurious(1, 0.9), missing(2, 0.8), missing(3, 0.7)]
    with served(publish(tmp_path, box_files(), findings, patterns=["Nuts <b>lack boxes."])) as url:
        ann = Person(browser, url)
        assert "Nuts <b>lack boxes." in ann.get("aside").text
        assert ann.get("#picture img").get_property("naturalWidth") == 400
        ann.press("a")
        assert ann.image == "1.jpg" and "delete the box" in ann.button("accept").text
        ann.press("r")
        # The proposal of image 2 is moved, and the given box is resized by its handle.
        ann.drag((0.1, 0.1), (0.2, 0.1))
        ann.drag((0.5, 0.5))
        ann.drag((0.75, 0.75), (0.9, 0.8))
        ann.press("3", Keys.ENTER)
        # In image 3 a box is drawn, named by search, and another is deleted after an undo.
        ann.drag((0.8, 0.1), (0.95, 0.4))
        ann.press("c", "bol", Keys.ENTER)
        ann.drag((0.5, 0.5))
        ann.press(Keys.DELETE, "u", "]", Keys.DELETE, Keys.ENTER)
        # Image 4 needs no mouse.
        ann.press("]", Keys.RIGHT * 10, Keys.ESCAPE, "n", "3", Keys.ENTER, "x")
        ann.reload()
        assert ann.image == "6.jpg"
        ann.wait(lambda: ann.get("#progress-short").text == "6 of 8 reviewed")
        assert browser.get_log("browser") == []
    boxes = boxes_of(applied(tmp_path))
    assert boxes["0.jpg"] == [("nut", MIDDLE), ("bolt", CORNER)]
    assert boxes["1.jpg"] == boxes["5.jpg"] == [("nut", MIDDLE)]
    moved = [near("washer", (0.25, 0.25, 0.9, 0.8)), near("bolt", (0.15, 0.05, 0.3, 0.2))]
    assert boxes["2.jpg"] == moved
    assert boxes["3.jpg"] == [near("bolt", (0.8, 0.1, 0.95, 0.4))]
    (_, (left, top, right, _)), (new_label, _) = boxes["4.jpg"]
    assert (left > 0.27, top, right - left, new_label) == (True, 0.25, pytest.approx(0.5), "washer")
    [left_over] = table(tmp_path / "reviewed/review.csv")
    assert (left_over["image"], left_over["kind"]) == ("5.jpg", "marked_wrong")


def test_undo_takes_back_a_saved_decision_and_the_review_has_an_end(browser, tmp_path):
    with served(publish(tmp_path, box_files(3), [missing(0), missing(1, 0.8)])) as url:
        ann = Person(browser, url)
        ann.press("aa", "u")
        assert ann.image == "1.jpg" and ann.button("accept").is_enabled()
        ann.press("s", Keys.ENTER, "aaar", Keys.ENTER)
        assert "No image is left" in ann.get("#end").text
        ann.press(Keys.LEFT * 3, "rs")
        ann.get("#go-to-rank").send_keys("1", Keys.ENTER)
        ann.wait(lambda: ann.image == "0.jpg" and "corrected" in ann.get("#decided").text)
    assert [len(boxes) for boxes in boxes_of(applied(tmp_path)).values()] == [2, 1, 1]


def test_an_unlabelled_image_is_not_saved_with_only_the_proposed_boxes(browser, tmp_path):
    with served(publish(tmp_path, box_files(2) | {"2.jpg": jpeg(2)}, [missing(2)])) as url:
        ann = Person(browser, url)
        ann.press("a")
        assert ann.image == "2.jpg" and not (tmp_path / "out/decisions").exists()
        ann.press(Keys.ENTER)
    assert boxes_of(applied(tmp_path))["2.jpg"] == [("bolt", CORNER)]


def test_the_page_stays_on_an_image_whose_decision_was_not_stored(browser, tmp_path):
    with served(publish(tmp_path, box_files(3), [missing(0)])) as url:
        ann = Person(browser, url)
        write(tmp_path / "out", {"decisions": "a file, where the folder should be"})
        ann.press("a")
        assert ann.image == "0.jpg" and "That failed" in ann.get("#failure").text
        (tmp_path / "out/decisions").unlink()
        ann.press(Keys.ENTER)
        assert ann.image == "1.jpg"
    ann.press(Keys.ENTER)
    assert ann.image == "1.jpg" and "does not answer" in ann.get("#failure").text
    assert len(boxes_of(applied(tmp_path))["0.jpg"]) == 2


def test_zoom_and_pan_keep_a_drawn_box_on_its_pixels(browser, tmp_path):
    findings = [missing(0, xyxy=(0.1, 0.1, 0.12, 0.13))]
    with served(publish(tmp_path, box_files(2, (4000, 3000)), findings)) as url:
        ann = Person(browser, url)
        ann.press("z")
        assert ann.get("#picture").rect["width"] > 4000
        assert ann.get("#picture img").get_property("naturalWidth") == 4000
        before = ann.get("#picture").rect["x"]
        actions = ActionChains(browser, duration=0).key_down(Keys.SHIFT)
        actions.drag_and_drop_by_offset(ann.get("#stage"), -50, 0).key_up(Keys.SHIFT).perform()
        assert ann.get("#picture").rect["x"] == pytest.approx(before - 50, abs=1)
        ann.drag((0.122, 0.11), (0.126, 0.12))
        ann.press(Keys.ENTER)
    assert boxes_of(applied(tmp_path))["0.jpg"][1] == near("nut", (0.122, 0.11, 0.126, 0.12), 2e-4)


def test_classes_and_tags_are_picked_and_filtered(browser, tmp_path):
    rows = "0.jpg,nut,rust\n1.jpg,bolt,rust|oil\n2.jpg,nut,none\n3.jpg,bolt,oil\n"
    files = {f"{n}.jpg": jpeg(n) for n in range(4)} | {"labels.csv": f"image,label,tags\n{rows}"}
    findings = [
        wrong_class("0.jpg", "nut", "bolt"),
        wrong_class("1.jpg", "oil", "no oil", 0.8, "tags: oil"),
    ]
    with served(publish(tmp_path, files, findings, labels="label,tags")) as url:
        ann = Person(browser, url)
        Select(ann.get("#class")).select_by_value("bolt")
        ann.wait()
        ann.press("aa")
        assert ann.image == "3.jpg"
        ann.press("c", "rust", Keys.ENTER, "c", "washer", Keys.ENTER, Keys.ENTER)
        assert ann.image == ""
    applied(tmp_path, labels="label,tags")
    assert [list(row.values())[1:] for row in table(tmp_path / "reviewed/dataset/labels.csv")] == [
        ["bolt", "rust"],
        ["bolt", "rust"],
        ["nut", "none"],
        ["washer", "oil|rust"],
    ]


def test_a_region_of_a_mask_gets_the_class_that_the_reviewer_picks(browser, tmp_path):
    given = np.zeros((60, 80), np.uint8)
    given[10:30, 10:30], given[40:, 50:] = 1, 2
    files = {f"images/{n}.png": encoded(picture(n, (80, 60)), "PNG") for n in range(2)}
    files |= {f"masks/{n}.png": encoded(Image.fromarray(given), "PNG") for n in range(2)}
    dataset = read(tmp_path / "data", files | {"classes.txt": "ground\nnut\nbolt\nwasher\n"})
    proposed = np.where(given == 1, 2, given)
    findings = region_fixes(dataset.samples[0], given, proposed, dataset.classes)
    with served(publish(tmp_path, {}, findings)) as url:
        ann = Person(browser, url)
        assert [layer.get_attribute("alt") for layer in find(browser, ".layer")] == [
            "given",
            "proposed",
        ]
        ann.press("4a")
    applied(tmp_path)
    written = np.asarray(Image.open(tmp_path / "reviewed/dataset/masks/0.png"))
    assert (written == np.where(given == 1, 3, given)).all()


@pytest.mark.parametrize("task", ["classes", "boxes"])
def test_the_images_of_select_get_their_first_labels(browser, tmp_path, task):
    data = write(tmp_path / "data", {f"{n}.jpg": jpeg(n) for n in range(5)})
    options = {"task": task, "backbone": tiny_backbone(tmp_path), "effort": "quick"}
    labelmend.select(data, tmp_path / "out", budget=3, **options)
    asked = [row["image"] for row in table(tmp_path / "out/to_label.csv")]
    with served(tmp_path / "out") as url:
        ann = Person(browser, url)
        for name in ("nut", "bolt"):
            if task == "boxes":
                ann.drag(MIDDLE[:2], MIDDLE[2:])
            ann.press("c", name, Keys.ENTER, Keys.ENTER * (task == "boxes"))
        ann.press(Keys.ENTER)
    dataset = applied(tmp_path)
    if task == "boxes":
        labelled = {s.image: boxes_of(dataset)[s.image] for s in dataset.samples if s.label_file}
        expected = [[near("nut", MIDDLE)], [near("bolt", MIDDLE)], []]
    else:
        labelled = {image: labels for image, labels in labels_of(dataset).items() if labels}
        expected = [["nut"], ["bolt"]]
    assert labelled == dict(zip(asked, expected, strict=False))
