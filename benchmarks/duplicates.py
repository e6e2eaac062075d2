"""Print how well `check` finds planted copies and defects, beside cleanvision and imagededup.

Usage: duplicates.py DATA [SEED]

DATA is as for run.py.
"""

import itertools
import random
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from cleanvision import Imagelab
from imagededup.methods import PHash
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import labelmend

COPIES_OF_EACH_KIND = 40
DEFECTS_OF_EACH_KIND = 20
CLEAN_SETS = ("clothing", "forklift", "weather", "busi")


def cropped(image: Image.Image, rng: random.Random) -> Image.Image:
    """Cut a tenth off the width and off the height, at a random place."""
    left, top = (rng.uniform(0, side / 10) for side in image.size)
    return image.crop((left, top, left + 0.9 * image.width, top + 0.9 * image.height))


EDITS = {
    "resized": lambda image, rng: ImageOps.scale(image, 0.5),
    "recompressed": lambda image, rng: image,
    "cropped": cropped,
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "all four": lambda image, rng: ImageOps.scale(ImageOps.mirror(cropped(image, rng)), 0.5),
}
DEFECTS = {
    "blank_image": lambda image, rng: Image.new("RGB", image.size, (rng.randrange(256),) * 3),
    "dark_image": lambda image, rng: ImageEnhance.Brightness(image).enhance(0.1),
    "blurred_image": lambda image, rng: image.filter(
        ImageFilter.GaussianBlur(max(image.size) / 50)
    ),
}


def gather(source: Path, folder: Path) -> list[Path]:
    """Copy a dataset's photos into one folder, and return their paths there."""
    folder.mkdir()
    return [Path(shutil.copy(path, folder)) for path in sorted(source.rglob("*.jpg"))]


def plant(photos: list[Path], edits: dict, count: int, rng: random.Random) -> dict:
    """Save edited copies under random names, and return the kind and the original of each."""
    planted = {}
    for kind, photo in zip(itertools.cycle(edits), rng.sample(photos, count * len(edits))):
        name = "".join(rng.choices("abcdefghij", k=12)) + ".jpg"
        quality = 25 if kind in ("recompressed", "all four") else 85
        edits[kind](Image.open(photo).convert("RGB"), rng).save(
            photo.with_name(name), quality=quality
        )
        planted[name] = kind, photo.name
    return planted


def pairs_in(groups: list[list[str]]) -> set[frozenset]:
    names = ([Path(image).name for image in group] for group in groups)
    return {frozenset(pair) for group in names for pair in itertools.combinations(group, 2)}


def with_labelmend(folder: Path) -> set[frozenset]:
    groups = defaultdict(list)
    for row in labelmend.check(folder, folder.with_name("out")).table("duplicates").itertuples():
        groups[row.group].append(row.image)
    return pairs_in(list(groups.values()))


def cleanvision_issues(folder: Path, *kinds: str) -> Imagelab:
    lab = Imagelab(data_path=str(folder), verbose=False)
    lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    return lab


def with_cleanvision(folder: Path) -> set[frozenset]:
    kinds = "exact_duplicates", "near_duplicates"
    lab = cleanvision_issues(folder, *kinds)
    return pairs_in([group for kind in kinds for group in lab.info[kind]["sets"]])


def with_imagededup(folder: Path) -> set[frozenset]:
    matches = PHash(verbose=False).find_duplicates(folder, num_enc_workers=1, num_dist_workers=1)
    return {frozenset((name, other)) for name, others in matches.items() for other in others}


def print_copies(source: Path, folder: Path, rng: random.Random) -> None:
    planted = plant(gather(source, folder), EDITS, COPIES_OF_EACH_KIND, rng)
    kind_of = {frozenset((name, original)): kind for name, (kind, original) in planted.items()}
    for find in (with_labelmend, with_cleanvision, with_imagededup):
        found = find(folder)
        right = Counter(kind_of[pair] for pair in found & kind_of.keys())
        print(
            f"{source.name}, {find.__name__}: recall {right.total() / len(planted):.3f},"
            f" precision {right.total() / len(found):.3f},"
            f" of {COPIES_OF_EACH_KIND}: {dict(right)}"
        )


def print_defects(source: Path, folder: Path, rng: random.Random) -> None:
    planted = plant(gather(source, folder), DEFECTS, DEFECTS_OF_EACH_KIND, rng)
    findings = labelmend.check(folder, folder.with_name("out")).table("findings")
    issues = cleanvision_issues(folder, "dark", "blurry", "low_information").issues
    flagged = {
        "labelmend": findings.image[findings.kind.isin(DEFECTS)],
        "cleanvision": issues.index[issues.filter(like="is_").any(axis=1)],
    }
    for tool, images in flagged.items():
        right = sum(Path(image).name in planted for image in images)
        print(f"{source.name}, {tool}: {right} of {len(planted)}, {len(images) - right} others")


def main(data: str, seed: str = "10") -> None:
    sys.stdout.reconfigure(line_buffering=True)
    for measure, names in ((print_copies, CLEAN_SETS[:2]), (print_defects, CLEAN_SETS)):
        for name in names:
            with tempfile.TemporaryDirectory() as work:
                measure(Path(data) / name, Path(work) / "photos", random.Random(int(seed)))


if __name__ == "__main__":
    main(*sys.argv[1:])
