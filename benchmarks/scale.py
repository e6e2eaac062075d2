"""Time every verb on every task, at the usual size and at ten times that, by each way to run it.

A larger dataset holds each image of a case ten times, under other lighting. The features of whole
images are stored beforehand, and those of a copy are its original's. So this measures all but the
backbone's pass over whole images, and says nothing of quality.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from PIL import Image, ImageEnhance
from run import FIRST_SEED, HERE, labelmend, measured

import labelmend as api
from labelmend import steps
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.models.features import view_digest
from labelmend.models.views import WHOLE

CASES = {"classes": "cifar-aggregate", "boxes": "forklift", "masks": "camvid-scribbles"}
VERBS = ("check", "audit", "mend", "predict", "select")
LABELLED_IN_POOL = 5
"""`select` gets the labels of one image in so many."""


def copy_of(image: Path, turn: int, folder: Path) -> tuple[str, str]:
    """Returns the digests of the original and the copy."""
    target = folder / f"{turn}-{image.name}"
    if turn:
        ImageEnhance.Brightness(Image.open(image).convert("RGB")).enhance(1 - turn / 20).save(
            target
        )
    else:
        target.hardlink_to(image)
    return digest(image.read_bytes()), digest(target.read_bytes())


def label(case: Path, to: Path, times: int, every: int) -> None:
    for path in (path for path in case.iterdir() if path.name != "images"):
        if path.is_dir():
            (to / path.name).mkdir()
            for file in sorted(path.iterdir())[::every]:
                for turn in range(times):
                    (to / path.name / f"{turn}-{file.name}").hardlink_to(file)
        elif path.name == "labels.csv":
            header, *rows = path.read_text().splitlines()
            rows = [
                r.replace("images/", f"images/{n}-") for r in rows[::every] for n in range(times)
            ]
            (to / path.name).write_text("\n".join([header, *rows]))
        else:
            (to / path.name).hardlink_to(path)


def multiplied(case: Path, work: Path, times: int) -> list[tuple[str, str]]:
    (images := work / "data/images").mkdir(parents=True)
    (work / "pool").mkdir()
    (work / "pool/images").symlink_to(images)
    label(case, work / "data", times, 1)
    label(case, work / "pool", times, LABELLED_IN_POOL)
    jobs = [(image, turn) for image in (case / "images").iterdir() for turn in range(times)]
    return list(prefetch(lambda job: copy_of(*job, images), jobs))


def stock(cache: Path, fresh: Path, copies: list[tuple[str, str]]) -> None:
    """A cache with nothing but the features of whole images."""
    whole, entries = view_digest((WHOLE,), 255), defaultdict(list)
    for entry in cache.glob(f"features/*/*/??/*-{whole}*"):
        entries[entry.name[:64]].append(entry)
    for original, copy in set(copies):
        for entry in entries[original]:
            folder = fresh / entry.parents[1].relative_to(cache) / copy[:2]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{copy}{entry.name[64:]}").hardlink_to(entry)


def arguments(verb: str, work: Path, results: Path) -> dict[str, object]:
    places = {
        "predict": {"model": results / "mend/model", "images": work / "data/images"},
        "select": {"data": work / "pool", "budget": 100},
    }.get(verb, {"data": work / "data"})
    return (
        places | {"out": results / verb} | ({} if verb == "check" else {"cache": results / "cache"})
    )


def command(verb: str, given: dict) -> dict:
    named = ("data", "model", "images")
    parts = ([value] if name in named else [f"--{name}", value] for name, value in given.items())
    return labelmend(verb, *(part for words in parts for part in words))


def python(verb: str, given: dict) -> dict:
    start = time.perf_counter()
    getattr(api, verb)(**given)
    return {"seconds": time.perf_counter() - start}


def pipeline(verb: str, given: dict) -> dict:
    """There is none for `check`, and that of `predict` keeps no features: it embeds every image."""
    if verb == "check":
        return {}
    given = {name: value for name, value in given.items() if (verb, name) != ("predict", "cache")}
    return measured(HERE / "run_pipeline.py", json.dumps(given, default=os.fspath), verb)


def main() -> None:
    ways = {way.__name__: way for way in (command, python, pipeline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for run.py")
    parser.add_argument("cache", type=Path, help="keeps the cases' own features")
    parser.add_argument("--tasks", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--verbs", nargs="+", choices=VERBS, default=VERBS)
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--times", nargs="+", type=int, default=[1, 10])
    options = parser.parse_args()
    cases = runpy.run_path(f"{options.data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    options.cache.mkdir(parents=True, exist_ok=True)
    for task, times in ((task, times) for task in options.tasks for times in options.times):
        with tempfile.TemporaryDirectory(dir=options.cache.parent) as folder:  # for hard links
            cases["make"](CASES[task], (work := Path(folder)) / "case", FIRST_SEED)
            places = {"data": work / "case/data", "out": work / "out", "cache": options.cache}
            steps.ingest(Settings.parse(verb="select", **places), work / "manifest")
            steps.embed(work / "manifest", 0, work / "receipt")
            copies = multiplied(work / "case/data", work, times)
            for way in options.ways:
                stock(options.cache, work / way / "cache", copies)
                for verb in options.verbs:
                    if cost := ways[way](verb, arguments(verb, work, work / way)):
                        report(f"{task} {len(copies)} {way} {verb}", cost, work / way / verb)


def report(name: str, cost: dict, out: Path) -> None:
    if (page := out / "report.html").exists():
        cost["report_mb"] = page.stat().st_size / 1e6
    by_step = json.loads((out / "summary.json").read_text())["seconds"]
    print(name, {figure: round(value, 2) for figure, value in cost.items()}, by_step)


if __name__ == "__main__":
    main()
