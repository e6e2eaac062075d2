"""The compiled pipelines, run by KFP's local runner on a real MinIO."""

import csv
import json
import shutil

import pytest

import labelmend
from labelmend.storage.stores import open_store
from support import run_pipeline, table, upload

pytestmark = pytest.mark.slow


def test_an_audit_ranks_as_on_a_laptop_and_fails_its_gate_last(drawn, audited, bucket, tmp_path):
    source, remote = upload(drawn[0], f"{bucket}/shapes")
    log, artifacts = run_pipeline("audit", tmp_path, data=remote.address, folds=3, fail_above=0.01)
    assert "of the labels are wrong, which is above the limit of 1.00%" in log

    outputs = json.loads(artifacts["executor_output.json"])
    results = open_store(outputs["parameterValues"]["results"])
    assert results.address.startswith(f"{bucket}/labelmend/audits/shapes/")
    assert set(results.sizes()) == {
        "ranking.csv",
        "findings.csv",
        "summary.json",
        "report.html",
        "proposals.json",
        "duplicates.csv",
        "embeddings.npz",
    }
    for name in ("ranking.csv", "findings.csv", "duplicates.csv", "embeddings.npz"):
        assert results.read(name) == (audited[0] / name).read_bytes()
    assert remote.sizes() == source.sizes()

    assert artifacts["report"].encode() == results.read("report.html")
    assert "The gate fails" in artifacts["summary"] and results.address[3:] in artifacts["summary"]
    metrics = outputs["artifacts"]["metrics"]["artifacts"][0]["metadata"]
    assert metrics["flagged_images"] == audited[1].counts.flagged_images

    summary = json.loads(results.read("summary.json"))
    assert summary["counts"]["embedded_views"] > 64
    stored = sum(open_store(f"{bucket}/labelmend/cache/features").sizes().values())
    assert 0 < summary["bytes_read"]["train_fold"] <= 2 * stored  # each image trains two folds
    assert summary["bytes_read"]["score"] == summary["bytes_read"]["merge_rankings"] == 0


def test_mend_and_predict_give_what_python_does(partly_labelled, mended, bucket, tmp_path):
    data, out = partly_labelled[0], f"{bucket}/mended"
    upload(data, f"{bucket}/shapes")
    options = {"seed": 0, "held_out": "keep"}
    features = shutil.copytree(f"{mended[1].settings.cache}/features", tmp_path / "cache/features")
    addresses = {"data": f"{bucket}/shapes", "out": out, "cache": str(features.parent)}
    run_pipeline("mend", tmp_path, folds=2, shards=1, options=options, **addresses)
    local, remote = open_store(str(mended[0])), open_store(out)
    assert set(remote.sizes()) == set(local.sizes())
    for name in set(local.sizes()) - {"summary.json", "report.html"}:
        assert remote.read(name) == local.read(name), name

    addresses = {
        "model": f"{out}/model",
        "images": f"{bucket}/shapes/val",
        "out": f"{bucket}/predictions",
    }
    _, artifacts = run_pipeline("predict", tmp_path, **addresses)
    labelmend.predict(mended[0] / "model", data / "val", tmp_path / "out")
    predictions = open_store(addresses["out"]).read("predictions.csv")
    # Shards batch the images differently, which can change a number's last digit.
    rows = csv.DictReader(predictions.decode().splitlines())
    for row, expected in zip(rows, table(tmp_path / "out/predictions.csv"), strict=True):
        for column in ("image", "label"):
            assert row.pop(column) == expected.pop(column)
        for column, cell in row.items():
            tolerance = 0.005 if column == "confidence" else 0.5
            assert float(cell) == pytest.approx(float(expected[column]), abs=tolerance)
    assert "| crate |" in artifacts["summary"]
