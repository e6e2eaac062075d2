"""From a ranking to a reviewer and back: in the report, and through exports."""

import json
import shutil
import time

import pytest
from pycocotools.coco import COCO
from selenium.webdriver import ActionChains

import labelmend
from labelmend.core.dataset import Finding
from labelmend.core.results import Mending
from labelmend.review import decisions
from labelmend.review.apply import Review
from labelmend.review.decisions import Decision, FindingSnapshot
from support import (
    MIDDLE,
    ROOT,
    ROW,
    agree,
    boxes_of,
    find,
    framed,
    jpeg,
    read,
    table,
    tiny_backbone,
    write,
)


def press(browser, keys):
    ActionChains(browser).send_keys(keys).perform()


def test_the_whole_loop(browser, classified, classes_mended, tmp_path):
    """One fix is rejected, and one that mend is too unsure of is accepted."""
    data = shutil.copytree(classified[0], tmp_path / "data")
    labelmend.audit(data, tmp_path / "audit", labels="shape,marks")
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    browser.get_log("browser")
    browser.get((tmp_path / "audit/report.html").as_uri())
    press(browser, "v")
    for _ in range(3):
        name = find(browser, "#current-card li .name")[0].text
        press(browser, {"0.png": "a", "1.png": "r"}.get(name, "s"))
    press(browser, "d")
    file, deadline = tmp_path / "decisions.json", time.monotonic() + 10
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert browser.get_log("browser") == []

    labelmend.mend(data, tmp_path / "out", decisions=file, confidence=1, labels="shape,marks")
    assert [(r["image"], r["proposed_label"]) for r in table(tmp_path / "out/changes.csv")] == [
        ("0.png", "ball")
    ]
    mended = shutil.copytree(tmp_path / "out/dataset", tmp_path / "mended")
    assert (
        labelmend.audit(
            mended, tmp_path / "audit", labels="shape,marks"
        ).counts.model_labelled_images
        == 0
    )
    assert [row["image"] for row in table(tmp_path / "audit/findings.csv")] == ["2.png"]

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
        Mending(changes=[], doubts=[])
    )
    found = [(row["image"], row["kind"]) for row in table(audited[0] / "findings.csv")]
    assert len(fixes.changes) == 6 and (fixes.changes[0].image, fixes.changes[0].kind) == found[0]


def test_a_decision_follows_its_label_and_lapses_with_it(tmp_path):
    dataset = read(tmp_path, {"a.jpg": jpeg(), "a.txt": ROW})
    fix = Finding(
        image="a.jpg", kind="spurious", where="line 1", given_label="0", given_xyxy=MIDDLE
    )
    accept = Decision(decision="accept", **vars(FindingSnapshot.of(fix, dataset.samples[0], ["0"])))

    def places(labels, *decided):
        review = Review(list(decided), read(tmp_path, {"a.txt": labels}))
        return [change.where for change in review.apply_to(Mending(changes=[], doubts=[])).changes]

    assert places("0 .1 .1 .1 .1\n" + ROW, accept) == ["line 2"]
    assert places("0 .5 .5 .4 .4\n", accept) == []
    assert places(ROW, accept, accept.model_copy(update={"decision": "reject"})) == []


def test_decisions_of_format_1_still_open():
    content = (ROOT / "tests/stored/decisions-1.json").read_bytes()
    opened = [
        own.model_dump(mode="json", exclude_defaults=True) for own in decisions.parse(content, "")
    ]
    assert opened == json.loads(content)["decisions"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"format_version": 1}',
        '{"format_version": 2}',
        '{"format_version": 1, "decisions": [{}]}',
    ],
)
def test_other_files_are_not_taken_for_decisions(text):
    with pytest.raises(labelmend.InputError, match=r"^mine\.json"):
        decisions.parse(text.encode(), "mine.json")


def as_reviewed(tasks):
    """As Label Studio exports them once every prediction has been submitted."""
    return json.dumps([task | {"annotations": task["predictions"]} for task in json.loads(tasks)])


def test_exports_hold_the_fixes_worst_first(drawn, audited, partly_labelled, tmp_path):
    worst = [row["image"] for row in table(audited[0] / "ranking.csv")][:4]
    truth = boxes_of(partly_labelled[1])
    for tool in ("label-studio", "cvat", "fiftyone"):
        labelmend.export(audited[0], tmp_path / tool, to=tool, top=4)
        write(tmp_path / tool, {image: (drawn[0] / image).read_bytes() for image in worst})
        if tool == "label-studio":
            tasks = (tmp_path / tool / "tasks.json").read_text()
            scores = [task["predictions"][0]["score"] for task in json.loads(tasks)]
            assert scores == sorted(set(scores))
            write(tmp_path / tool, {"tasks.json": as_reviewed(tasks)})
        found = boxes_of(read(tmp_path / tool))
        assert all(agree(truth[image], found[image]) for image in worst), tool
    assert (tmp_path / "cvat/files.txt").read_text().split() == worst
    assert all("score" in note for note in COCO(tmp_path / "fiftyone/labels.json").anns.values())


def test_class_labels_are_exported_by_column(classified, classes_mended, tmp_path):
    labelmend.export(classes_mended[0], tmp_path, to="label-studio", top=3)
    for task in json.loads((tmp_path / "tasks.json").read_text()):
        true = classified[1][int(task["data"]["image"].partition("=")[2][:-4])]
        said = {r["from_name"]: r["value"]["choices"] for r in task["predictions"][0]["result"]}
        assert said == {"shape": [true["shape"]], "marks": true["marks"].split("|")}
    assert (
        'name="marks" toName="image" choice="multiple"'
        in (tmp_path / "label_config.xml").read_text()
    )


@pytest.mark.parametrize("task", ["classes", "boxes"])
def test_an_export_of_a_pool_with_no_labels_takes_the_listed_classes(tmp_path, task):
    data = write(tmp_path / "data", {f"{n}.jpg": jpeg(n) for n in range(4)})
    labelmend.select(
        data, tmp_path / "round", budget=2, task=task, backbone=tiny_backbone(tmp_path)
    )
    with pytest.raises(labelmend.InputError, match=r"list them in a classes\.txt"):
        labelmend.export(tmp_path / "round", tmp_path / "queue", to="label-studio")
    write(data, {"classes.txt": "nut\nbolt\n"})
    labelmend.export(tmp_path / "round", tmp_path / "queue", to="label-studio")
    config = (tmp_path / "queue/label_config.xml").read_text()
    assert 'value="nut"' in config and 'value="bolt"' in config
