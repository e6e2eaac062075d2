"""The files that `audit` and `mend` write."""

from labelmend.core.dataset import Dataset
from labelmend.core.results import Mending, Verdict
from labelmend.data.images import Pictures
from labelmend.data.provenance import CHANGES
from labelmend.report.page import render
from labelmend.report.summary import Summary
from labelmend.report.tables import changes_csv, findings_csv, ranking_csv
from labelmend.review import queue
from labelmend.storage.base import Store


def result_files(
    summary: Summary,
    dataset: Dataset,
    verdict: Verdict,
    pictures: Pictures,
    cache: Store,
    mending: Mending | None = None,
) -> dict[str, bytes]:
    """All are made before any is written, so that a failure leaves an earlier run's set whole."""
    files = {
        "ranking.csv": ranking_csv(verdict),
        "findings.csv": findings_csv(dataset, verdict.likely_errors() + dataset.lint),
        "report.html": render(summary, dataset, verdict, pictures, cache, mending),
        queue.FILE: queue.Proposals(findings=verdict.likely_errors()).model_dump_json(),
    }
    if mending:
        files[CHANGES] = changes_csv(dataset, mending.changes, [])
        files["review.csv"] = findings_csv(dataset, mending.doubts)
    return {name: text.encode() for name, text in files.items()}
