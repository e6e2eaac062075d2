"""The tables and the report that `audit` and `mend` write into `--out`."""

from labelmend.core.dataset import Dataset
from labelmend.core.results import AuditResult, Mending
from labelmend.data.folds import Folds
from labelmend.data.formats.changes_file import CHANGES
from labelmend.data.images import ImageLoader
from labelmend.report.duplicate_groups import DUPLICATES, duplicate_groups, duplicates_csv
from labelmend.report.page import render_report
from labelmend.report.summary import Summary
from labelmend.report.tables import changes_csv, findings_csv, ranking_csv
from labelmend.review import queue
from labelmend.storage.base import Store


def result_files(
    summary: Summary,
    dataset: Dataset,
    result: AuditResult,
    image_loader: ImageLoader,
    cache: Store,
    mending: Mending | None = None,
    folds: Folds | None = None,
) -> dict[str, bytes]:
    """Return the content of each file by its name.

    Nothing is written here, so a failure leaves the files of an earlier run whole.

    Args:
        summary: The figures at the top of the report.
        dataset: The dataset that was audited.
        result: Its ranking.
        image_loader: The source of the images.
        cache: Where thumbnails and completed masks are kept.
        mending: What `mend` changed and left for review. It is None for an audit.
        folds: The fold and the group of each image.
    """
    likely_errors = result.likely_errors()
    files = {
        "ranking.csv": ranking_csv(result, dataset, folds),
        DUPLICATES: duplicates_csv(duplicate_groups(dataset)),
        "findings.csv": findings_csv(dataset, likely_errors + result.outliers + dataset.lint),
        "report.html": render_report(summary, dataset, result, image_loader, cache, mending),
        queue.FILE: queue.Proposals.of(result, mending).model_dump_json(),
    }
    if mending:
        files[CHANGES] = changes_csv(dataset, mending.changes, earlier_rows=[])
        files["review.csv"] = findings_csv(dataset, mending.for_review)
    return {name: text.encode() for name, text in files.items()} | result.files
