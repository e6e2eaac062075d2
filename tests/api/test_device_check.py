"""`doctor --device`. All but the last test run without a GPU."""

import numpy as np
import pytest
from PIL import Image

import labelmend
from labelmend.api.device_check import compare_results
from labelmend.cli.main import main
from labelmend.models.precision import PRECISION
from labelmend.steps import drawn_tasks
from labelmend.steps.throughput import measure_embedding
from support import encoded, write

RANKING = "rank,image\n1,a\n2,b\n3,c\n4,d\n"
BOXES = "image,label,confidence,x1,y1,x2,y2\na,ball,0.9,0,0,50,50\n"


def mask(value):
    return encoded(Image.new("L", (4, 4), value), "PNG")


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    return (root := tmp_path_factory.mktemp("tasks")), drawn_tasks.draw_tasks(root)


def test_each_drawn_dataset_is_of_its_task_and_has_its_errors(drawings):
    root, wrong_images = drawings
    for task, wrong in wrong_images.items():
        dataset = drawn_tasks.read_drawn(root / task)
        assert dataset.task == task and len(wrong) == drawn_tasks.ERRORS
        assert wrong < {sample.image for sample in dataset.samples}


@pytest.mark.slow
def test_throughput_counts_every_copy_and_averages_the_readings(drawings, caplog):
    caplog.set_level("INFO", "labelmend")
    speed = measure_embedding(drawings[0] / "classes", 3, lambda: 40)
    assert speed.busy_percent == 40 and 0 < speed.images_per_second < np.inf
    assert "embed: 3/3" in caplog.text


@pytest.mark.parametrize(
    ("task", "file", "right", "wrong"),
    [
        ("boxes", "predictions.csv", BOXES, BOXES.replace("50,50", "50,30")),
        ("boxes", "predictions.csv", BOXES, BOXES + "b,ball,0.9,0,0,50,50\n"),
        ("classes", "predictions.csv", "image,label\na,ball\n", "image,label\na,cone\n"),
        ("masks", "masks/a.png", mask(1), mask(2)),
    ],
    ids=["moved", "added", "label", "pixels"],
)
def test_results_that_differ_from_the_cpus_fail(task, file, right, wrong, tmp_path):
    for side, ranking, predicted in (
        ("cpu", RANKING, right),
        ("same", RANKING, right),
        ("other", "rank,image\n1,d\n2,c\n3,b\n4,a\n", wrong),
    ):
        write(
            tmp_path / side / task, {"ranked/ranking.csv": ranking, f"predicted/{file}": predicted}
        )
    for side, fails in (("same", False), ("other", True)):
        checks = compare_results(task, tmp_path / side, tmp_path / "cpu", {"a", "b"})
        assert [bool(check.fix) for check in checks] == [fails, fails]


def test_without_a_card_in_use_it_fails_and_needs_no_cluster(monkeypatch, capsys):
    monkeypatch.setenv(PRECISION, "int8")
    monkeypatch.setattr("sys.argv", ["labelmend", "doctor", "--device"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert capsys.readouterr().out.startswith("FAIL device: ")


@pytest.mark.cuda
@pytest.mark.slow
def test_every_task_gives_the_cpus_results_on_the_card():
    checks = labelmend.doctor(device=True)
    assert len(checks) == 10 and [check for check in checks if check.fix] == []
