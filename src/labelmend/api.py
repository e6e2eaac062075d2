"""Each verb as one function. Heavy imports wait for the call, so that `--help` is instant."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from labelmend.settings import FOLDS, ExtraColumns, FormatName, ScoreName, Settings, TaskName

if TYPE_CHECKING:
    from labelmend.report.summary import Summary

Address = str | os.PathLike[str]
FOLDS_AT_ONCE = 4


def audit(
    data: Address,
    out: Address,
    *,
    task: TaskName = "auto",
    format: FormatName = "auto",
    extra_columns: ExtraColumns = "auto",
    score: ScoreName = "tide",
    folds: int = FOLDS,
    group: str = "",
    seed: int = 0,
    cache: Address = "",
    endpoint: str = "",
) -> "Summary":
    """Rank the images of `data` by how likely their labels are wrong, and write results to `out`.

    Addresses are folders or `s3://bucket/prefix`; the options are those of `labelmend audit`.
    Returns what `summary.json` holds. Raises InputError for a dataset or an option that cannot be
    used, and LabelmendError for other failures whose cause is known.
    """
    from labelmend import steps

    settings = Settings.checked(
        data=os.fspath(data),
        out=os.fspath(out),
        task=task,
        format=format,
        extra_columns=extra_columns,
        score=score,
        folds=folds,
        group=group,
        seed=seed,
        cache=os.fspath(cache),
        endpoint=endpoint,
    )
    with TemporaryDirectory(prefix="labelmend-") as folder:
        work = Path(folder)
        manifest, split, receipt = work / "manifest", work / "folds", work / "receipt"
        steps.ingest(settings, manifest)
        steps.embed(manifest, 0, receipt)
        steps.split_folds(manifest, [receipt], split)
        numbers = range(settings.folds)
        models, scores = ([work / f"{kind}-{n}" for n in numbers] for kind in ("model", "scores"))
        with ThreadPoolExecutor(min(FOLDS_AT_ONCE, os.cpu_count() or 1)) as pool:
            list(pool.map(partial(steps.train_fold, manifest, split), numbers, models))
        for fold in numbers:
            steps.predict(manifest, split, fold, models[fold], work / "predictions")
            steps.score(manifest, fold, work / "predictions", scores[fold])
        steps.merge_rankings(manifest, scores, work / "verdict")
        return steps.publish(manifest, split, work / "verdict")


def demo(out: Address, *, seed: int = 0) -> "Summary":
    """Draw a small dataset with planted errors in `out`/data, and audit it into `out`/audit."""
    from labelmend.drawings import write_demo

    root = os.fspath(out).rstrip("/")
    write_demo(root, seed)
    return audit(f"{root}/data", f"{root}/audit")
