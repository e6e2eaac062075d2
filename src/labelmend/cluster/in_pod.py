"""What the first and the last tasks of a pipeline do in their pods, beyond running a step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelmend.cluster.parameters import PARAMETERS_BY_VERB, DatasetParameters
from labelmend.core.errors import exit_on_error
from labelmend.core.results import NoiseMatrix
from labelmend.report.base_summary import BaseSummary
from labelmend.report.markdown import PipelineSummary, to_markdown


def run_first_step(step: Callable[..., object], output: str, verb: str, **arguments: Any) -> str:
    """Check every parameter of a run, and then run its first step.

    A parameter that cannot be used ends the process, with the cause in one line.

    Args:
        step: `steps.ingest` or `steps.find_images`.
        output: The path of the step's output artifact.
        verb: The name of the pipeline.
        **arguments: The values of the pipeline's parameters.

    Returns:
        The number of GPUs as text, since KFP can put only text into a pod's resource limits.
    """
    with exit_on_error():
        parameters = PARAMETERS_BY_VERB[verb].parse(**arguments)
        settings = parameters.settings()
        parameters.require_usable_pod(settings.data, settings.out)
        step(settings, Path(output), dry_run=True)
    return str(parameters.gpus)


def push_to_kili(results: str, **arguments: Any) -> None:
    """Set Kili's priorities from the results, given the pipeline's parameters for Kili."""
    from labelmend.review import kili

    with exit_on_error():
        settings = DatasetParameters.parse(data="", **arguments).kili_settings(results)
        print(*kili.push(settings).sentences(settings.dry_run), sep="\n")


def show_summary(summary: PipelineSummary, markdown: Any, metrics: Any) -> None:
    """Fill the Markdown and Metrics artifacts, which Kubeflow shows on the page of the run."""
    path = Path(markdown.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(to_markdown(summary), encoding="utf-8")
    for name, value in summary.metrics().items():
        if value is not None:
            metrics.log_metric(name, value)


def show_noise(matrices: list[NoiseMatrix], artifact: Any) -> None:
    """Fill a ClassificationMetrics artifact with the matrix that holds the most errors, if any."""
    if not matrices:
        return
    matrix = max(matrices, key=NoiseMatrix.errors)
    # Kubeflow's rows are the true classes, while ours are the given labels.
    transposed = [[round(count) for count in row] for row in zip(*matrix.counts, strict=True)]
    artifact.log_confusion_matrix(matrix.classes, transposed)


def gate_status(summary: BaseSummary) -> str:
    """Return what the gate's task is handed: "passed", or else the reason for failing."""
    return summary.gate_failure or "passed"
