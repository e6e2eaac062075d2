"""Review outlines with a real browser, through to the written dataset."""

import numpy as np
from selenium.webdriver import ActionChains, Keys

import labelmend
from labelmend.core.dataset import Finding
from labelmend.core.polygons import hull, outline_iou, unpack
from reviews import Person, box_files, publish, served
from support import MIDDLE, ROW, find, read

TRIANGLE = [[(0.25, 0.25), (0.75, 0.25), (0.75, 0.75)]]
KITE = [[(0.25, 0.5), (0.5, 0.25), (0.75, 0.5), (0.6, 0.7), (0.5, 0.75)]]
SMALL = [[(0.05, 0.05), (0.2, 0.05), (0.2, 0.15), (0.1, 0.2), (0.05, 0.15)]]


def trace_around(person, ring):
    frame, actions = person.get("#picture").rect, ActionChains(person.browser, duration=0)
    pointer = actions.w3c_actions.pointer_action
    for index, (x, y) in enumerate(ring):
        pointer.move_to_location(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"])
        if not index:
            pointer.pointer_down()
    pointer.pointer_up()
    actions.perform()


def test_outlines_are_accepted_moved_and_traced(browser, tmp_path):
    row = "0 " + " ".join(map(str, np.ravel(TRIANGLE)))
    files = box_files(4) | {f"{n}.txt": row for n in range(4)}
    given = {"given_label": "nut", "given_xyxy": MIDDLE, "where": "line 1"}
    redrawn = {"proposed_label": "nut", "proposed_xyxy": MIDDLE, "proposed_outline": KITE}
    added = {"proposed_label": "bolt", "proposed_xyxy": hull(SMALL), "proposed_outline": SMALL}
    findings = [
        Finding(image="0.jpg", kind="bad_outline", score=0.9, **given, **redrawn),
        Finding(image="1.jpg", kind="missing", score=0.8, **added),
    ]
    with served(publish(tmp_path, files, findings)) as url:
        ann = Person(browser, url)
        assert len(find(browser, "#picture :is(.suspect, .proposed) .outline")) == 2
        assert "use this outline" in ann.button("accept").text
        ann.press("aa")
        ann.drag((0.6, 0.4))
        ann.drag((0.6, 0.4), (0.7, 0.4))
        ann.press(Keys.ENTER)
        trace_around(ann, SMALL[0])
        ann.press(Keys.ENTER)
        assert browser.get_log("browser") == []
    summary = labelmend.apply(tmp_path / "data", tmp_path / "reviewed", decisions=tmp_path / "out")
    assert summary.changes == {"bad_outline": 2, "missing": 2}
    expected = [KITE, TRIANGLE, SMALL, np.add(TRIANGLE, (0.1, 0)), TRIANGLE, SMALL]
    boxes = [box for sample in read(tmp_path / "reviewed/dataset").samples for box in sample.boxes]
    for box, outline in zip(boxes, expected, strict=True):
        assert outline_iou(unpack(box.outline), outline) > 0.93


def test_a_box_with_keypoints_is_drawn_and_renamed_but_not_moved(browser, tmp_path):
    files = box_files(1) | {"0.txt": f"{ROW.strip()} 0.4 0.4 2 0.6 0.6 2\n"}
    with served(publish(tmp_path, files, [], extra_columns="keypoints")) as url:
        ann = Person(browser, url)
        ann.press("]", Keys.RIGHT * 3, "2")
        assert find(browser, "#picture .keypoints") and not find(browser, "[data-edges]")
        ann.press(Keys.ENTER)
    options = {"decisions": tmp_path / "out", "extra_columns": "keypoints"}
    labelmend.apply(tmp_path / "data", tmp_path / "reviewed", **options)
    assert (tmp_path / "reviewed/dataset/0.txt").read_text() == "1" + files["0.txt"][1:]
