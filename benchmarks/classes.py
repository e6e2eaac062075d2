"""Print labelmend's figures on class labels beside its peer's, with default options.

Usage: classes.py DATA CACHE [CASE...]

DATA is as for run.py. Features are kept in CACHE. The case `speed` starts with an empty one.
"""

import json
import runpy
import sys
import tempfile
from bisect import bisect
from collections import defaultdict
from pathlib import Path
from statistics import mean

from run import FIRST_SEED, HERE, labelmend, python

F1, ACCURACY, BALANCED = "flagged_f1", "test_label_accuracy", "test_label_balanced"
ESTIMATE = "estimate_over_truth"
SCORE_BANDS = (0.05, 0.2, 0.5, 0.8, 0.95)
CASES = {
    "cifar-aggregate": (1, [F1]),
    "cifar-worst": (1, [F1, ACCURACY]),
    "cifar100-noisy": (1, [F1, ESTIMATE, ACCURACY]),
    "cifar-sym90": (3, [ACCURACY]),
    "cifar-asym40": (3, [ACCURACY]),
    "cifar-40": (3, [ACCURACY]),
    "clothing-noisy": (3, [F1]),
    "clothing-few": (3, [ACCURACY]),
    "busi-noisy": (3, [F1]),
    "busi-few": (3, [BALANCED]),
    "cifar-clean": (1, [ACCURACY]),
    "cifar100-clean": (1, [ACCURACY]),
    "clothing-clean": (1, [ACCURACY]),
    "busi-clean": (1, [BALANCED]),
}
"""Each with its number of seeds, which is 1 where the labels are not drawn, and its figures."""


def calibration(ranking: list[dict], wrong: dict) -> str:
    """Return the mean score and the share of wrong labels, for each band of scores."""
    bands = defaultdict(list)
    for row in ranking:
        score = float(row["score"])
        bands[bisect(SCORE_BANDS, score)].append((score, row["image"] in wrong))
    means = (map(mean, zip(*bands[band], strict=True)) for band in sorted(bands))
    return ", ".join(f"{score:.2f}: {share:.2f}" for score, share in means)


def measure(cases: dict, name: str, seed: int, work: Path, cache: str) -> tuple[dict, list[dict]]:
    case, out, predictions = work / "case", work / f"out{seed}", work / f"predictions{seed}"
    cases["make"](name, case, seed)
    labelmend("mend", case / "data", "--out", out, "--cache", cache)
    labelmend("predict", out / "model", case / "test", "--out", predictions, "--cache", cache)
    python(HERE / "class_peers.py", case, peers := work / f"peers{seed}", cache)

    key = json.loads((case / "key.json").read_text()) | {"case": case}
    rows = [cases["read_csv"](path / "labels.csv") for path in (case / "data", out / "dataset")]
    pairs = [
        (a["label"], b["label"], key["truth"][a["image"]]["label"])
        for a, b in zip(*rows, strict=True)
    ]
    ours = cases["grade_classes"](key, out, predictions) | {
        "changed": mean(given != new for given, new, _ in pairs if given),
        "right before": mean(given == true for given, _, true in pairs if given),
        "right after": mean(new == true for _, new, true in pairs if new),
        "labelled after": mean(bool(new) for _, new, _ in pairs),
    }
    if all(given for given, _, _ in pairs):
        ours |= cases["grade_ranking"](key, out)
        ours["calibration"] = calibration(cases["read_csv"](out / "ranking.csv"), key["wrong"])
    return ours, [cases["grade"](case, peer, peer) for peer in sorted(peers.iterdir())]


def speed(cases: dict, work: Path) -> None:
    cases["make"]("cifar-worst", case := work / "case", FIRST_SEED)
    arguments = "audit", case / "data", "--out", work / "out", "--cache", work / "cache"
    cold, one_pass = labelmend(*arguments), python(HERE / "backbone_pass.py", case / "data/images")
    ours = float(python(HERE / "folds_to_ranking.py", case / "data", work / "cache"))
    peer = float(python(HERE / "class_peers.py", case, "", work / "cache"))
    passes = cold["seconds"] / float(one_pass)
    print(f"Cold audit: {cold['seconds']:.0f} s, {passes:.2f} passes, {cold['peak_gb']:.2f} GB.")
    print(f"Folds to ranking: {ours:.1f} s, which is {ours / peer:.2f} of the peer's {peer:.1f} s.")


def main(data: str, cache: str, *names: str) -> None:
    cases = runpy.run_path(f"{data}/../cases.py")
    sys.stdout.reconfigure(line_buffering=True)
    for name in names or [*CASES, "speed"]:
        with tempfile.TemporaryDirectory() as folder:
            if name == "speed":
                speed(cases, Path(folder))
                continue
            seeds, figures = CASES[name]
            runs = [measure(cases, name, FIRST_SEED + n, Path(folder), cache) for n in range(seeds)]
        ours, peers = zip(*runs, strict=True)
        for figure in figures:
            values = [run[figure] for run in ours]
            line = f"{name} {figure}: {mean(values):.3f} {values}"
            if figure != ESTIMATE:  # The peer writes no estimate.
                strengths = zip(*peers, strict=True)
                line += f", peer {max(mean(run[figure] for run in runs) for runs in strengths):.3f}"
            print(line)
        of_dataset = ("changed", "right before", "right after", "labelled after")
        print("  labels:", ", ".join(f"{k} {mean(run[k] for run in ours):.4f}" for k in of_dataset))
        if "calibration" in ours[0]:
            print("  score: share wrong, first seed:", ours[0]["calibration"])


if __name__ == "__main__":
    main(*sys.argv[1:])
