"""Nothing that a person wrote in `--out` is lost."""

import json

import pytest

from labelmend.storage import output
from labelmend.storage.stores import open_store


@pytest.fixture
def out(tmp_path):
    return open_store(str(tmp_path))


def summary(run):
    return json.dumps({"versions": {"labelmend": "1"}, "run": run}).encode()


def publish(out, files, run=0):
    output.make_room(out, files)
    output.write(out, files)
    output.write_summary(out, summary(run))


def kept(out):
    return sorted(out.read(name) for name in out.sizes() if ".kept-" in name)


def test_untouched_results_are_replaced_without_copies(out):
    for run in range(5):
        publish(out, {"ranking.csv": b"%d" % run}, run)
    assert set(out.sizes()) == {"ranking.csv", "summary.json"}


def test_an_edited_summary_is_kept(out):
    publish(out, {})
    out.write("summary.json", summary("with my note"))
    publish(out, {})
    assert kept(out) == [summary("with my note")]


def test_files_that_are_put_where_a_failed_run_meant_to_write_are_kept(out):
    output.make_room(out, {"ranking.csv": b"never written"})
    out.write("ranking.csv", b"my ranking")
    out.write("summary.json", b"my summary")
    publish(out, {"ranking.csv": b"new"})
    assert kept(out) == [b"my ranking", b"my summary"]


def test_a_kept_copy_that_was_edited_further_is_not_replaced(out):
    publish(out, {"ranking.csv": b"new"})
    out.write("ranking.csv", b"draft")
    publish(out, {"ranking.csv": b"new"})
    [copy] = [name for name in out.sizes() if ".kept-" in name]
    out.write(copy, b"final")
    out.write("ranking.csv", b"draft")
    publish(out, {"ranking.csv": b"new"})
    assert kept(out) == [b"draft", b"final"]


def test_a_proposal_that_was_emptied_is_kept_and_an_untouched_one_is_removed(out):
    publish(out, {"to_label.csv": b"1", "proposed/a.txt": b"box", "proposed/b.txt": b"box"})
    out.write("proposed/a.txt", b"")
    publish(out, {"to_label.csv": b"2"})
    assert kept(out) == [b""] and not out.exists("proposed/b.txt")
