"""Each verb as one function. Heavy imports wait for the call, so that `--help` is instant.

Addresses are folders or `s3://bucket/prefix`, and options are those of the command line. Each verb
returns what its `summary.json` holds. It raises InputError for data or an option that cannot be
used, GateError when `fail_above` is passed, and LabelmendError for other failures of known cause.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from labelmend.core.parallel import side_by_side
from labelmend.core.settings import (
    MIN_CONFIDENCE,
    Average,
    CacheSettings,
    ExportSettings,
    ExtraColumns,
    FormatName,
    HeldOut,
    Imbalance,
    KiliSettings,
    MethodName,
    PredictSettings,
    Regularizer,
    ScoreName,
    Settings,
    Strategy,
    TaskName,
    Tool,
)

if TYPE_CHECKING:
    from labelmend.cluster.doctor import Check
    from labelmend.cluster.submit import Submitted
    from labelmend.report.check import CheckSummary
    from labelmend.report.selection import SelectionSummary
    from labelmend.report.summary import PredictionSummary, Summary
    from labelmend.review.kili import Pushed
    from labelmend.storage.pruning import CacheSummary

Address = str | os.PathLike[str]


class Reading(TypedDict, total=False):
    """How a dataset is read."""

    task: TaskName
    format: FormatName
    images: Address
    extra_columns: ExtraColumns
    labels: str
    tag_separator: str
    masks: str
    unlabelled: str | int
    endpoint: str


class Training(Reading, total=False):
    """How models are made."""

    method: MethodName
    imbalance: Imbalance
    regularizer: Regularizer
    folds: int
    seed: int
    backbone: Address
    tune_blocks: int | Literal["auto"]
    detector: Address
    epochs: int
    image_size: int
    cache: Address


class Options(Training, total=False):
    """What `audit` takes."""

    score: ScoreName
    average: Average
    threshold: float
    fail_above: float
    group: str
    predictions: Address
    keep_models: bool
    decisions: Address


class MendOptions(Options, total=False):
    confidence: float
    held_out: HeldOut


class SelectOptions(Training, total=False):
    strategy: Strategy
    max_error: float
    bound_confidence: float
    random_share: float
    start_from: Address


class QueueOptions(TypedDict, total=False):
    top: int
    endpoint: str


class ExportOptions(QueueOptions, total=False):
    data: Address
    url_prefix: str


class KiliOptions(QueueOptions, total=False):
    url: str
    dry_run: bool
    add_to_review: bool


class CacheOptions(TypedDict, total=False):
    cache: Address
    keep_days: float | None
    keep_gb: float | None
    endpoint: str


def cache(**options: Unpack[CacheOptions]) -> "CacheSummary":
    """Tell what the cache holds. With `keep_days` or `keep_gb`, prune it first."""
    from labelmend.storage.pruning import survey

    return survey(CacheSettings.checked(**options))


def check(data: Address, out: Address, **options: Unpack[Reading]) -> "CheckSummary":
    """Find all that needs no model: corrupt files, malformed labels, duplicates and leaks."""
    from labelmend.steps.check import check

    return check(Settings.checked(verb="check", data=data, out=out, **options))


def audit(data: Address, out: Address, **options: Unpack[Options]) -> "Summary":
    """Rank the images of `data` by how likely their labels are wrong."""
    from labelmend import steps

    with _workspace() as work:
        return _gated(steps.publish(*_judge(Settings.checked(data=data, out=out, **options), work)))


def mend(data: Address, out: Address, **options: Unpack[MendOptions]) -> "Summary":
    """Audit `data`, write a corrected copy of it, and train a model on that."""
    from labelmend import steps

    settings = Settings.checked(verb="mend", data=data, out=out, **options)
    with _workspace() as work:
        manifest, folds, verdict = _judge(settings, work)
        mending, model, comparisons = work / "mending", work / "model", work / "comparisons"
        steps.retrain_folds(manifest, folds, verdict, work / "second")
        steps.pseudo_label(manifest, work / "second", mending)
        steps.retrain(manifest, mending, model, comparisons)
        return _gated(steps.publish_mended(manifest, folds, verdict, mending, model, comparisons))


def select(
    data: Address, out: Address, *, budget: int, **options: Unpack[SelectOptions]
) -> "SelectionSummary":
    """Choose `budget` images of `data` to label next, and auto-label what can be of the rest."""
    from labelmend import steps

    settings = Settings.checked(verb="select", data=data, out=out, budget=budget, **options)
    with _workspace() as work:
        manifest, outcome, model = work / "manifest", work / "outcome", work / "model"
        steps.ingest(settings, manifest)
        steps.embed(manifest, 0, work / "receipt")
        steps.choose(manifest, [work / "receipt"], outcome, model)
        return steps.publish_selection(manifest, outcome, model)


def predict(
    model: Address,
    images: Address,
    out: Address,
    *,
    min_confidence: float = MIN_CONFIDENCE,
    cache: Address = "",
    endpoint: str = "",
) -> "PredictionSummary":
    """Label every image under `images`, with a model that `mend` saved."""
    from labelmend import steps

    settings = PredictSettings.checked(
        model=model,
        data=images,
        out=out,
        min_confidence=min_confidence,
        cache=cache,
        endpoint=endpoint,
    )
    with _workspace() as work:
        steps.find_images(settings, work / "job")
        steps.detect(work / "job", 0, work / "found")
        return steps.publish_predictions(work / "job", [work / "found"])


def export(
    results: Address, out: Address, *, to: Tool, **options: Unpack[ExportOptions]
) -> list[str]:
    """Write a ranking or a selection as a labelling tool imports it. Returns the files."""
    from labelmend.review.export import export

    return export(ExportSettings.checked(results=results, out=out, to=to, **options))


def push_kili(results: Address, *, project: str, **options: Unpack[KiliOptions]) -> "Pushed":
    """Set the priority of a Kili project's assets from a ranking. The key is in KILI_API_KEY."""
    from labelmend.review.kili import push

    return push(KiliSettings.checked(results=results, project=project, **options))


def demo(out: Address, *, seed: int = 0) -> "Summary":
    """Draw a small dataset with planted errors in `out`/data, and audit it into `out`/audit."""
    from labelmend.steps.demo import write_demo

    root = os.fspath(out).rstrip("/")
    write_demo(root, seed)
    return audit(f"{root}/data", f"{root}/audit")


def submit(
    pipeline: str,
    params: Sequence[Address] = (),
    *,
    defaults: Address | None = None,
    wait: bool = False,
    cron: str = "",
    host: str = "",
    namespace: str = "kubeflow",
    experiment: str = "labelmend",
    service_account: str = "",
) -> "list[Submitted]":
    """Upload a pipeline to Kubeflow if this version is new, and start a run for each file.

    A run that fails raises nothing: with `wait`, its `state` tells.
    """
    from labelmend.cluster.submit import Order, submit

    order = Order(pipeline, wait, cron, experiment, service_account)
    return submit(order, [Path(file) for file in params], defaults, host, namespace)


def doctor(
    params: Sequence[Address] = (),
    *,
    defaults: Address | None = None,
    namespace: str = "kubeflow",
    kfp_namespace: str = "kubeflow",
    endpoint: str = "",
) -> "list[Check]":
    """Whether the cluster of the current kubeconfig could run these parameter files."""
    from labelmend.cluster.doctor import examine

    return examine([Path(file) for file in params], defaults, namespace, kfp_namespace, endpoint)


def _gated(summary: "Summary") -> "Summary":
    from labelmend.report.summary import GateError

    if summary.gate:
        raise GateError(summary.gate, summary)
    return summary


@contextmanager
def _workspace() -> Iterator[Path]:
    with TemporaryDirectory(prefix="labelmend-") as folder:
        yield Path(folder)


def _judge(settings: Settings, work: Path) -> tuple[Path, Path, Path]:
    """The steps as far as the ranking. Returns the manifest, the folds and the verdict."""
    from labelmend import steps

    manifest, folds, receipt = work / "manifest", work / "folds", work / "receipt"
    at_once = steps.ingest(settings, manifest).models_at_once
    steps.embed(manifest, 0, receipt)
    steps.split_folds(manifest, [receipt], folds)

    def one_fold(fold: int) -> Path:
        model, found, scores = (work / f"{kind}-{fold}" for kind in ("model", "found", "scores"))
        steps.train_fold(manifest, folds, fold, model)
        steps.predict(manifest, folds, fold, model, found)
        steps.score(manifest, fold, found, scores)
        return scores

    scores = side_by_side([partial(one_fold, n) for n in range(settings.folds)], at_once)
    steps.merge_rankings(manifest, scores, work / "verdict")
    return manifest, folds, work / "verdict"
