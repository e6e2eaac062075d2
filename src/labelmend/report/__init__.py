"""What users read: two tables, a page and a summary."""

from labelmend.dataset import Dataset
from labelmend.images import Pictures
from labelmend.report.page import render
from labelmend.report.summary import Summary
from labelmend.report.tables import findings_csv, ranking_csv
from labelmend.storage import Store
from labelmend.verdict import Verdict


def write_results(
    out: Store, summary: Summary, dataset: Dataset, verdict: Verdict, pictures: Pictures
) -> None:
    """All are made before any is written, so that a failure leaves an earlier run's set whole."""
    files = {
        "ranking.csv": ranking_csv(verdict),
        "findings.csv": findings_csv(dataset, verdict),
        "report.html": render(summary, dataset, verdict, pictures),
    }
    for name, text in files.items():
        out.write(name, text.encode())
