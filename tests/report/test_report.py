"""The tables, and the page in a real browser."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from labelmend.core.dataset import Finding
from labelmend.core.results import AuditResult, ClassQuality, ImageScore
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.data.images import ImageLoader
from labelmend.report import page
from labelmend.report.result_files import result_files
from labelmend.report.summary import summarise
from labelmend.storage.stores import open_store
from support import MIDDLE, ROW, find, framed, jpeg, read, table, write

NAME = "=1+1\"><img src=x onerror=document.title='ran'>"
IMAGE = "=<b>a.jpg"


@pytest.fixture
def publish_awkward_names(tmp_path):
    """Return a function that writes a weak model's results, for names with formulas and markup."""
    files = {IMAGE: jpeg(), IMAGE.replace("jpg", "txt"): ROW, "b.jpg": jpeg(1), "classes.txt": NAME}
    dataset = read(tmp_path / "data", files)
    finding = Finding(
        image=IMAGE, kind="spurious", score=0.9, given_label=NAME, given_xyxy=MIDDLE, detail=NAME
    )
    result = AuditResult(
        ranking=[
            ImageScore(
                image=IMAGE, score=0.9, reason=NAME, expected_errors=0.9, findings=[finding]
            ),
            ImageScore(image="b.jpg", score=0, reason="", expected_errors=0, findings=[]),
        ],
        classes=[ClassQuality(name=NAME, labels=1, images=1, judged=False, figures={})],
        quality={"map50": None, "map50_95": None},
        too_weak="Too few images.",
    )

    def publish():
        settings = Settings(data=NAME, out="out")
        summary = summarise("boxes", settings, dataset, Folds(fold=[0, 1], groups=2), result)
        image_loader = ImageLoader(open_store(str(tmp_path / "data")), 255)
        return write(
            tmp_path / "out",
            result_files(
                summary, dataset, result, image_loader, open_store(str(tmp_path / "cache"))
            ),
        )

    return publish


def visible_images(browser):
    return [name.text for name in find(browser, "article:not([hidden]) .name")]


def test_cells_are_no_formulas_and_paths_still_join(publish_awkward_names):
    out = publish_awkward_names()
    [first, _], [finding] = table(out / "ranking.csv"), table(out / "findings.csv")
    assert first["image"] == finding["image"] == f"./{IMAGE}"
    assert first["reason"] == finding["given_label"] == finding["detail"] == f"'{NAME}"
    corners = [finding[f"given_{edge}"] for edge in ("x1", "y1", "x2", "y2")]
    assert corners == ["10.0", "5.0", "30.0", "15.0"]


def test_the_page_is_bounded(publish_awkward_names, monkeypatch):
    monkeypatch.setattr(page, "MAX_CARDS", 1)
    text = (publish_awkward_names() / "report.html").read_text()
    assert text.count("<article") == 1 and "the first 1 of 2 images" in text


@pytest.mark.slow
def test_a_weak_model_is_announced_first_and_names_stay_text(browser, publish_awkward_names):
    browser.get((publish_awkward_names() / "report.html").as_uri())
    assert find(browser, "body")[0].text.startswith("The model is too weak to judge")
    assert browser.title == "labelmend audit" and len(find(browser, "img")) == 2
    assert find(browser, "#classes tbody tr")[0].text == f"{NAME} 1 1 cannot judge"
    Select(find(browser, "#class")[0]).select_by_index(1)
    assert visible_images(browser) == [IMAGE]


@pytest.mark.slow
def test_worst_first_with_filters_and_errors_remaining(browser, audited):
    out, _ = audited
    ranking, findings = table(out / "ranking.csv"), table(out / "findings.csv")
    browser.get_log("browser")
    browser.get((out / "report.html").as_uri())
    assert visible_images(browser) == [row["image"] for row in ranking]
    assert not find(browser, "#too-weak")
    assert "images/broken.jpg" in find(browser, "#lint")[0].text

    [misplaced] = [row for row in findings if row["kind"] == "misplaced"]
    Select(find(browser, "#kind")[0]).select_by_value("misplaced")
    assert visible_images(browser)[0] == misplaced["image"] and len(visible_images(browser)) < 6
    card = find(browser, "article:not([hidden])")[0]
    frame = find(card, "img")[0].rect
    for style, column in (("suspect", "given"), ("proposed", "proposed")):
        drawn = find(card, f".{style}")[0].rect
        x1, y1 = ((drawn[axis] - frame[axis]) * 320 / frame["width"] for axis in "xy")
        expected = [float(misplaced[f"{column}_{edge}"]) for edge in ("x1", "y1")]
        assert [x1, y1] == pytest.approx(expected, abs=1.5)
    other = next(name for name in ("ball", "cone") if name != misplaced["given_label"])
    Select(find(browser, "#class")[0]).select_by_visible_text(other)
    assert misplaced["image"] not in visible_images(browser)

    find(browser, "#reviewed")[0].send_keys(Keys.HOME, Keys.RIGHT, Keys.RIGHT)
    assert find(browser, "#rank")[0].text == "2 images"
    remaining = float(find(browser, "#remaining")[0].text)
    assert remaining == pytest.approx(float(ranking[1]["errors_below"]), abs=0.06)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_a_mend_shows_before_and_after_and_compares_the_models(browser, mended):
    out, summary = mended
    browser.get_log("browser")
    browser.get((out / "report.html").as_uri())
    changed = list(dict.fromkeys(row["image"] for row in table(out / "changes.csv")))
    assert [name.text for name in find(browser, "#changed .name")] == changed
    assert len(find(browser, "#for-review article")) == summary.mended.images_to_review
    [comparison] = summary.mended.comparisons
    rows = [row.text for row in find(browser, "#comparison tbody tr")]
    assert f"given labels {comparison.given['map50']:.2f}" in rows[0]
    assert f"mended labels {comparison.mended['map50']:.2f}" in rows[1]
    Select(find(browser, "#kind")[0]).select_by_value("misplaced")
    before, after = find(browser, "#changed article:not([hidden]) .picture")[:2]
    drawn = [[len(find(side, s)) for s in (".suspect", ".proposed")] for side in (before, after)]
    assert drawn == [[1, 0], [0, 1]]
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_class_labels_are_shown_in_a_gallery_for_each_pair(browser, classes_mended):
    browser.get((classes_mended[0] / "report.html").as_uri())
    titles = [title.text for title in find(browser, ".gallery .name:has(b)")]
    assert {"shape: cone → ball", "marks: night → no night"} <= set(titles)
    assert all(image.get_property("naturalWidth") for image in find(browser, "img")[:3])
    assert len(find(browser, ".noise:not(.rates)")) == 3
    Select(find(browser, "#kind")[0]).select_by_value("wrong_class")
    assert sum(gallery.is_displayed() for gallery in find(browser, ".gallery")) == 3
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_the_pages_work_in_a_sandboxed_frame(browser, audited, mended, tmp_path):
    framed(browser, audited[0], tmp_path)
    assert find(browser, "#visible-count")[0].text == "64 images"
    framed(browser, mended[0], tmp_path)
    find(browser, "#to-review")[0].click()
    top = "return document.getElementById('review').getBoundingClientRect().top"
    assert abs(browser.execute_script(top)) < browser.execute_script("return innerHeight")
