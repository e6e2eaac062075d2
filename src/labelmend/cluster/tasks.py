"""What the first and the last task of a pipeline do beyond their step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelmend.cluster.parameters import FORMS, DatasetForm
from labelmend.core.errors import exit_on_error
from labelmend.core.results import NoiseMatrix
from labelmend.report.markdown import PipelineSummary, to_markdown
from labelmend.report.summary import Summary


def begin(step: Callable[..., object], output: str, verb: str, **parameters: Any) -> str:
    """Check every parameter, then run the first step. Returns the number of GPUs."""
    with exit_on_error():
        form = FORMS[verb].checked(**parameters)
        settings = form.settings()
        form.require_served(settings.data, settings.out)
        step(settings, Path(output), dry_run=True)
    return str(form.gpus)


def push(results: str, **parameters: Any) -> None:
    from labelmend.review import kili

    with exit_on_error():
        settings = DatasetForm.checked(data="", **parameters).kili(results)
        print(*kili.push(settings).sentences(settings.dry_run), sep="\n")


def show(
    summary: PipelineSummary, markdown: Any, metrics: Any, confusion: Any = None
) -> tuple[str, str]:
    """Fill what Kubeflow draws in the run's page. Returns the results' address, and the gate."""
    Path(markdown.path).parent.mkdir(parents=True, exist_ok=True)
    Path(markdown.path).write_text(to_markdown(summary), encoding="utf-8")
    for name, value in summary.metrics().items():
        if value is not None:
            metrics.log_metric(name, value)
    if isinstance(summary, Summary) and summary.noise:
        matrix = max(summary.noise, key=NoiseMatrix.errors)
        # Kubeflow's rows are the true classes.
        counts = [[round(count) for count in row] for row in zip(*matrix.counts, strict=True)]
        confusion.log_confusion_matrix(matrix.classes, counts)
    return summary.settings.out, summary.gate_failure or "passed"
