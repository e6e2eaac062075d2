"""Nothing that a person wrote in `--out` is lost."""

import json

import pytest

from labelmend import InputError, LabelmendError
from labelmend.storage import output
from labelmend.storage.stores import open_store


@pytest.fixture
def out(tmp_path):
    return open_store(str(tmp_path))


def summary(run):
    return json.dumps({"versions": {"labelmend": "1"}, "run": run}).encode()


def publish(out, files, run=0):
    output.publish(out, files, lambda: summary(run))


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
    def fail():
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        output.publish(out, {"ranking.csv": b"unfinished"}, lambda: summary(0), fail)
    assert not out.exists("summary.json")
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


def test_files_without_a_summary_are_guarded_in_the_same_way(out):
    out.write("mine.json", b"mine")
    with pytest.raises(InputError, match="not written by labelmend"):
        output.write_files(out, {"tasks.json": b"1", "mine.json": b"1"})
    assert set(out.sizes()) == {"mine.json"}
    output.write_files(out, {"tasks.json": b"1"})
    out.write("tasks.json", b"edited")
    output.write_files(out, {"tasks.json": b"2"})
    assert kept(out) == [b"edited"] and out.read("tasks.json") == b"2"


def test_a_run_that_another_overtakes_writes_again(out, monkeypatch):
    monkeypatch.setattr(output, "sleep", lambda seconds: None)
    other_runs = [lambda: publish(out, {"ranking.csv": b"theirs"}, run="theirs")]

    def overtake():
        while other_runs:
            other_runs.pop()()

    output.publish(out, {"ranking.csv": b"ours"}, lambda: summary("ours"), overtake)
    written = {name: out.read(name) for name in out.sizes()}
    assert written == {"ranking.csv": b"ours", "summary.json": summary("ours")}
    assert not out.exists(output.WRITER)


def test_a_run_that_is_always_overtaken_gives_up(out, monkeypatch):
    monkeypatch.setattr(output, "sleep", lambda seconds: None)
    with pytest.raises(LabelmendError, match="other runs keep writing"):
        output.write_with_retry(out, lambda: out.write(output.WRITER, b"another run"))
