"""Print how long `review` takes to show the next image, and `apply` to write a dataset.

Usage: review_speed.py [review] [apply]

Each part makes a YOLO dataset, and results with random scores. To spare the disk, the images are
links to a few hundred different JPEG files of 640 by 480 pixels.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL import Image
from run import labelmend
from selenium import webdriver

from labelmend.core.dataset import Finding
from labelmend.core.results import AuditResult, ImageScore
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.data.labels_only import read_labels_only
from labelmend.report.summary import summarise
from labelmend.report.tables import ranking_csv
from labelmend.review.decisions import ImageDecision, short_digest
from labelmend.review.label_state import LabelState
from labelmend.review.queue import FILE, Proposals
from labelmend.review.session import Session
from labelmend.review.settings import ReviewSettings
from labelmend.storage.stores import open_store

PHOTOS, CLASSES, ANSWERS = 200, 20, 200
LOOK_SECONDS = 0.3
"""How long the simulated reviewer looks at each image."""
TIME_ONE_ANSWER = """
const [key, done] = arguments, start = performance.now();
const dialog = document.getElementById("review-dialog");
new MutationObserver((_, observer) => {
  if (dialog.ariaBusy === "true") return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
}).observe(dialog, { attributeFilter: ["aria-busy"] });
document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
"""


def make_dataset(data: Path, images: int) -> None:
    rng = np.random.default_rng(0)
    for folder in ("images", "labels"):
        (data / folder).mkdir(parents=True)
    (data / "classes.txt").write_text("".join(f"class {n}\n" for n in range(CLASSES)))
    for number in range(images):
        path = data / f"images/{number:06}.jpg"
        if number < PHOTOS:
            cells = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8))
            cells.resize((640, 480), Image.Resampling.BICUBIC).save(path)
        else:
            path.hardlink_to(data / f"images/{number % PHOTOS:06}.jpg")
        rows = (f"{rng.integers(CLASSES)} {x} 0.5 0.1 0.2\n" for x in (0.2, 0.5, 0.8))
        (data / f"labels/{number:06}.txt").write_text("".join(rows))


def make_results(data: Path, out: Path) -> None:
    settings, rng = Settings(data=str(data), out=str(out)), np.random.default_rng(0)
    _, dataset = read_labels_only(open_store(settings.data), settings)
    ranking, scores = [], np.sort(rng.random(len(dataset.samples)) ** 8)[::-1]
    for sample, score in zip(dataset.samples, scores, strict=True):
        fix = {"proposed_label": rng.choice(dataset.classes), "proposed_xyxy": (0.1, 0.1, 0.2, 0.2)}
        findings = [Finding(image=sample.image, kind="missing", score=score, **fix)]
        ranking.append(
            ImageScore(
                image=sample.image, score=score, reason="", expected_errors=score, findings=findings
            )
        )
    result = AuditResult(ranking=ranking, classes=[], quality={})
    summary = summarise("boxes", settings, dataset, Folds(fold=[], groups=1), result)
    out.mkdir()
    (out / "summary.json").write_text(summary.model_dump_json())
    (out / "ranking.csv").write_text(ranking_csv(result, dataset), newline="")
    (out / FILE).write_text(Proposals.of(result, None).model_dump_json())


def time_answers(address: str) -> list[float]:
    """Return the milliseconds from each key press until the next image has been painted."""
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-background-networking",
        "window-size=1400,1000",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(address)
        time.sleep(3)
        times = []
        for number in range(ANSWERS):
            times.append(browser.execute_async_script(TIME_ONE_ANSWER, "arr"[number % 3]))
            time.sleep(LOOK_SECONDS)
        return times


def time_review(data: Path, results: Path) -> None:
    command = [sys.executable, "-m", "labelmend", "review", results, "--port", "0"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            print(f"review starts in {time.perf_counter() - started:.0f} s")
            times = time_answers(address)
        finally:
            server.terminate()
    median, high, most = np.percentile(times, [50, 95, 100])
    print(f"next image: median {median:.0f} ms, 95th percentile {high:.0f}, most {most:.0f}")


def time_apply(data: Path, results: Path) -> None:
    session = Session(ReviewSettings(results=str(results)))
    for sample in session.dataset.samples[:ANSWERS]:
        given = LabelState.of(sample, session.dataset)
        subject = {"image": sample.image, "pixels": short_digest(sample), "task": "boxes"}
        labels = {"given": given, "labels": LabelState(boxes=given.boxes[1:])}
        session.save(
            ImageDecision(decision="corrected", time=datetime.now(UTC), **subject, **labels)
        )
    started = time.perf_counter()
    shutil.copytree(data, data.with_name("copy"))
    print(f"shutil.copytree: {time.perf_counter() - started:.1f} s")
    print(
        "apply:", labelmend("apply", data, "--decisions", results, "--out", data.with_name("out"))
    )


def main(*names: str) -> None:
    for measure, images in (time_review, 100_000), (time_apply, 10_000):
        if not names or measure.__name__.removeprefix("time_") in names:
            with tempfile.TemporaryDirectory() as folder:
                data, results = Path(folder, "data"), Path(folder, "results")
                make_dataset(data, images)
                make_results(data, results)
                print(f"{images} images")
                measure(data, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
