"""Print the figures on polygons, for the case `car-parts` with default options.

Usage: outlines.py DATA CACHE [SEED...]

DATA is as for run.py. Features are kept in CACHE. Masks are compared by pycocotools.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path
from statistics import mean

from pycocotools import mask as coco_masks
from run import FIRST_SEED, labelmend

SAME_OBJECT_IOU = 0.5
"""A finding is about an object that was removed if their boxes overlap this much."""


def overlaps(finding: dict, annotation: dict, width: int, height: int) -> tuple[float, float]:
    """Return the IoU of a finding's proposed box with an annotation's, and that of their masks."""
    x1, y1, x2, y2 = finding["proposed_xyxy"]
    box = [x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height]
    box_iou = coco_masks.iou([box], [annotation["bbox"]], [0])[0, 0]
    rings = finding.get("proposed_outline", [])
    polygons = [[value for x, y in ring for value in (x * width, y * height)] for ring in rings]
    if not polygons:
        return box_iou, 0
    proposed, true = (
        coco_masks.merge(coco_masks.frPyObjects(outline, height, width))
        for outline in (polygons, annotation["segmentation"])
    )
    return box_iou, coco_masks.iou([proposed], [true], [0])[0, 0]


def grade_outlines(original: Path, case: Path, out: Path) -> dict[str, list[float]]:
    """Return the mask IoU of the outline that is proposed for each damaged object that has one."""
    truth = json.loads(original.read_text())
    damaged = json.loads((case / "data/annotations.json").read_text())["annotations"]
    outlines = {annotation["id"]: annotation["segmentation"] for annotation in damaged}
    images = {image["id"]: image for image in truth["images"]}
    proposals = json.loads((out / "proposals.json").read_text())
    ious: dict[str, list[float]] = {"missing": [], "bad_outline": []}
    for annotation in truth["annotations"]:
        if outlines.get(annotation["id"]) == annotation["segmentation"]:
            continue
        image = images[annotation["image_id"]]
        kind = "bad_outline" if annotation["id"] in outlines else "missing"
        pairs = (
            overlaps(finding, annotation, image["width"], image["height"])
            for finding in proposals["findings"] + proposals["weak_findings"]
            if finding["kind"] == kind and Path(finding["image"]).name == image["file_name"]
        )
        ious[kind] += [round(float(mask), 3) for box, mask in pairs if box >= SAME_OBJECT_IOU][:1]
    return ious


def main(data: str, cache: str, *seeds: str) -> None:
    cases, original = (
        runpy.run_path(f"{data}/../cases.py"),
        Path(data, "car-parts/annotations.json"),
    )
    sys.stdout.reconfigure(line_buffering=True)
    for seed in map(int, seeds or range(FIRST_SEED, FIRST_SEED + 3)):
        with tempfile.TemporaryDirectory() as folder:
            case, out = Path(folder, "case"), Path(folder, "out")
            cases["make"]("car-parts", case, seed)
            cost = labelmend("audit", case / "data", "--out", out, "--cache", cache)
            print(f"Seed {seed}:", cases["grade"](case, out) | cost)
            for kind, ious in grade_outlines(original, case, out).items():
                print(f"  {kind}: {len(ious)} outlines, mask IoU {mean(ious or [0]):.3f}", ious)


if __name__ == "__main__":
    main(*sys.argv[1:])
