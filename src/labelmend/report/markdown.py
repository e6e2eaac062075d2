"""A summary as Markdown, which Kubeflow shows on the page of a run."""

import re

from labelmend.report.base_summary import CountTable
from labelmend.report.prediction_summary import PredictionSummary
from labelmend.report.selection_summary import SelectionSummary
from labelmend.report.summary import Summary

PipelineSummary = Summary | PredictionSummary | SelectionSummary
"""The summary of any verb that has a pipeline."""

# These two limits keep the text below the 400,000 characters that Kubeflow shows.
MAX_TABLE_ROWS = 200
MAX_NAME_LENGTH = 100


def to_markdown(summary: PipelineSummary) -> str:
    """Return the summary as a Markdown document, in which users' names and paths stay text."""
    sentences = [*summary.sentences(), f"Results: {summary.settings.out}"]
    if summary.gate_failure:
        sentences.insert(0, f"The gate fails: {summary.gate_failure}.")
    heading = f"## {_escape(summary.settings.data)}"
    tables = [_format_table(table) for table in summary.count_tables() if table.counts]
    return "\n\n".join([heading, *map(_escape, sentences), *tables]) + "\n"


def _format_table(table: CountTable) -> str:
    largest = sorted(table.counts.items(), key=lambda row: -row[1])[:MAX_TABLE_ROWS]
    rows = [f"| {_escape(name[:MAX_NAME_LENGTH])} | {count} |" for name, count in largest]
    return "\n".join(["| {} | {} |".format(*table.headings), "|---|---|", *rows])


def _escape(text: str) -> str:
    """Put the text on one line and escape all markup, including the `://` that makes a link."""
    return re.sub(r"[\\`*_{}\[\]<>#!|~&]|:(?=//)", r"\\\g<0>", " ".join(text.split()))
