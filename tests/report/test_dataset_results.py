"""Duplicates, foreign images and error rates, in the tables and in the report."""

import numpy as np
import pytest
from selenium.webdriver.support.select import Select

import labelmend
from labelmend.core.dataset import Finding
from labelmend.core.results import AuditResult, ClassQuality, ImageScore
from labelmend.core.settings import Settings
from labelmend.data.folds import assign_folds
from labelmend.data.images import ImageLoader
from labelmend.report.error_rates import interval, metadata_values
from labelmend.report.result_files import result_files
from labelmend.report.summary import summarise
from labelmend.steps import audit
from labelmend.storage.stores import open_store
from support import encoded, find, jpeg, picture, read, table, write

CARELESS = "<b>=bo"


@pytest.fixture
def published(tmp_path):
    """The results for 60 images, of which one annotator labelled 15 of 30 wrongly."""
    files = {f"{n}.jpg": jpeg(n) for n in range(59)} | {"59.jpg": encoded(picture(1), quality=50)}
    lines = [f"{n}.jpg,{n % 3},{CARELESS if n < 30 else 'al'},{n + 20}" for n in range(60)]
    files["labels.csv"] = "\n".join(["image,label,annotator,age", *lines])
    dataset = read(tmp_path / "data", files)

    def entry(n):
        fix = {"head": "label", "given_label": str(n % 3), "proposed_label": str((n + 1) % 3)}
        findings = [Finding(image=f"{n}.jpg", kind="wrong_class", score=0.99, **fix)] * (n < 15)
        score = 0.99 if findings else 0.001
        return ImageScore(
            image=f"{n}.jpg", score=score, reason="", expected_errors=score, findings=findings
        )

    classes = [ClassQuality(name="0", labels=60, images=60, judged=True, figures={"auc": 0.9})]
    result = AuditResult(ranking=[*map(entry, range(60))], classes=classes, quality={})
    settings = Settings(data="data", out=str(tmp_path / "out"))
    folds = assign_folds(dataset, settings)
    summary = summarise("classes", settings, dataset, folds, result)
    loader, cache = (
        ImageLoader(open_store(str(tmp_path / "data")), 255),
        open_store(str(tmp_path / "cache")),
    )
    write(tmp_path / "out", result_files(summary, dataset, result, loader, cache, folds=folds))
    return summary, dataset


def test_tables_are_one_call_away(published):
    summary, dataset = published
    ranking = summary.table("ranking").set_index("image")
    columns = ["kind", "given_label", "proposed_label", "split"]
    assert ranking.loc["1.jpg", columns].tolist() == ["wrong_class", "1", "2", "train"]
    assert ranking.given_label["59.jpg"] == "2" and set(ranking.fold) == {1, 2, 3, 4}
    duplicates = summary.table("duplicates")
    assert duplicates.image.tolist() == duplicates.closest.tolist()[::-1] == ["1.jpg", "59.jpg"]
    assert set(duplicates.group) == set(ranking.group[duplicates.image])
    assert summary.table("classes").auc.tolist() == [0.9]
    with pytest.raises(labelmend.InputError, match=r"no table pets; choose from classes.*ranking"):
        summary.table("pets")

    rates = summary.table("error_rates").set_index("value")
    assert rates.flagged_images[CARELESS] == 15 and rates.rate[CARELESS] == pytest.approx(0.5, 0.02)
    assert rates.high["al"] < rates.low[CARELESS] < 0.5 < rates.high[CARELESS]
    assert any(line.startswith("Errors depend on annotator") for line in summary.sentences())
    ages = {*metadata_values(dataset)["age"].values()}
    assert ages == {"20 to 34", "35 to 49", "50 to 64", "65 to 79"}


@pytest.mark.parametrize("rate", [0, 0.02, 0.1, 0.4])
@pytest.mark.parametrize("separation", [1, 4])
def test_an_interval_holds_a_rate_far_from_the_overall_one(rate, separation):
    rng, overall, held = np.random.default_rng(0), 0.1, 0
    for _ in range(40):
        is_wrong = rng.random(400) < rate
        evidence = rng.normal(separation * is_wrong) * separation - separation**2 / 2
        low, high = interval(1 / (1 + np.exp(-evidence) * (1 - overall) / overall), overall)
        held += low <= is_wrong.mean() <= high
    assert held >= 38 and high - low < 0.5


@pytest.mark.slow
def test_the_report_filters_by_metadata_and_shows_duplicates(published, tmp_path, browser):
    browser.get((tmp_path / "out/report.html").as_uri())
    assert len(find(browser, "#duplicates figure")) == 2
    for value, shown in ((CARELESS, 15), ("al", 0)):
        Select(find(browser, "#metadata")[0]).select_by_visible_text(f"annotator: {value}")
        assert len(find(browser, "article:not([hidden])")) == shown


@pytest.mark.slow
def test_mend_reports_the_lint_of_check_and_relabels_no_outlier(
    classified, classes_mended, tmp_path, monkeypatch
):
    data, options = classified[0], {"labels": "shape,marks"}
    labelmend.check(data, tmp_path / "check", **options)
    before = table(classes_mended[0] / "findings.csv")
    assert all(row in before for row in table(tmp_path / "check/findings.csv"))
    assert table(classes_mended[0] / "duplicates.csv") == table(tmp_path / "check/duplicates.csv")

    changed = {row["image"] for row in table(classes_mended[0] / "changes.csv")}
    wrong, unlabelled = min(changed & {"0.png", "1.png", "2.png"}), "10.png"
    assert unlabelled in changed
    outliers = [Finding(image=image, kind="outlier", score=0.8) for image in (wrong, unlabelled)]
    monkeypatch.setattr(audit, "outliers_in", lambda run, packed: outliers)
    summary = labelmend.mend(data, tmp_path / "out", **options)
    assert set(summary.table("changes").image) == changed - {wrong, unlabelled}
    findings = summary.table("findings")
    assert findings.kind[findings.image == wrong].tolist() == ["outlier"]
    assert 'id="outliers"' in (tmp_path / "out/report.html").read_text()
