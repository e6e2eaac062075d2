"""`labelmend push kili`, against a stand-in for Kili's API."""

import json
import os
import re
import subprocess

import pytest

import labelmend
from support import run, write

SDK = """
import sys
from kili.client import Kili
kili = Kili(api_endpoint=sys.argv[1], disable_request_compression=True, disable_tqdm=True)
kili.set_assets_priority(priority=10, asset_ids=["id0"])
kili.add_to_review(asset_ids=["id0"])
from kili.adapters.kili_api_gateway.asset.operations import get_assets_query
kili.graphql_client.execute(
    get_assets_query("id externalId"), {"where": {"project": {"id": "p"}}, "first": 100, "skip": 0}
)
"""


@pytest.fixture
def results(tmp_path, kili):
    """Return a ranking of 250 images. Assets are named by path, name or stem; the last has none."""
    rows = "".join(f"{n + 1},images/{n}.jpg,0.5,why\n" for n in range(250))
    summary = {"settings": {"data": "d", "out": "o"}, "dataset_digest": ""}
    kili.assets = {f"id{n}": (f"images/{n}.jpg", f"{n}.jpg", f"{n}")[n % 3] for n in range(249)}
    return write(
        tmp_path, {"ranking.csv": "rank,image,score,reason\n" + rows, "summary.json": summary}
    )


def push(results, kili, **options):
    return labelmend.push_kili(results, project="p", url=kili.url, **options)


def test_the_worst_get_the_highest_priority_despite_a_busy_server(results, kili):
    kili.overloaded, kili.failing, kili.finished = 1, ["id7"], {"id3"}
    pushed = push(results, kili)
    assert (pushed.declined, pushed.unknown) == (["images/3.jpg"], ["images/249.jpg"])
    values = [kili.priorities[f"id{n}"] for n in range(249) if n != 3]
    assert values == sorted(values, reverse=True) and (values[0], values[-1]) == (10, 1)
    assert kili.finished == {"id3"} and len(kili.calls) < 20


def test_an_image_with_no_asset_is_not_matched_with_an_empty_external_id(results, kili):
    kili.assets["unnamed"] = ""
    assert push(results, kili, dry_run=True).unknown == ["images/249.jpg"]


def test_a_dry_run_only_reads(results, kili):
    done = run(
        "push", "kili", results, "--project", "p", "--url", kili.url, "--dry-run", "--top", 5
    )
    assert "would be set: 5." in done.stdout and not kili.priorities
    assert not any("mutation" in call["query"] for call in kili.calls)


def test_finished_assets_reopen_only_when_asked_and_only_at_the_top(results, kili):
    kili.finished = {"id1", "id9"}
    with pytest.raises(labelmend.InputError, match="needs --top"):
        push(results, kili, add_to_review=True)
    assert len(push(results, kili, add_to_review=True, top=4).priorities) == 4
    assert kili.finished == {"id9"}


def test_failures_are_named_and_the_key_is_not(results, kili, monkeypatch):
    kili.failing = ["id0"] * 3
    with pytest.raises(labelmend.LabelmendError, match=r"Failed: 1, such as images/0.jpg \(busy\)"):
        push(results, kili, top=2)
    monkeypatch.setenv("KILI_API_KEY", "another")
    with pytest.raises(labelmend.LabelmendError, match=r"^Kili refuses the key in KILI_API_KEY$"):
        push(results, kili)


@pytest.mark.skipif("SDK_PYTHON" not in os.environ, reason="SDK_PYTHON names no Python with kili")
def test_our_calls_are_those_of_kilis_own_sdk(results, kili):
    def normalised(call):
        declarations = re.findall(r"[\w$!]+", call["query"].partition("data:")[0])
        field = re.search(r"data:\s*(.*?\))", call["query"], re.S)[1].split()
        return json.dumps([declarations, field, call["variables"]], sort_keys=True)

    def take_calls():
        calls, kili.calls = kili.calls, []
        return set(map(normalised, calls))

    environment = os.environ | {"KILI_SDK_SKIP_CHECKS": "1"}
    subprocess.run([os.environ["SDK_PYTHON"], "-c", SDK, kili.url], env=environment, check=True)
    sdk_calls = take_calls()
    kili.finished, kili.assets = {"id0"}, {"id0": "0.jpg"}
    push(results, kili, top=1, add_to_review=True)
    assert take_calls() == sdk_calls
