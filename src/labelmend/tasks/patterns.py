"""Say in one sentence each what many findings have in common."""

from collections import Counter
from collections.abc import Collection

from labelmend.core.results import AuditResult

MIN_FINDINGS = 8
MIN_RENAMED_SHARE = 0.2
MIN_MISSING_SHARE = 0.05
"""A pattern needs MIN_FINDINGS, and this share of its class's labels."""
MAX_PATTERNS = 6


def describe_patterns(
    result: AuditResult,
    noun: str,
    label_counts: Counter[tuple[str, str]],
    typos: Collection[tuple[str, str]],
    unlabelled_images: Collection[str] = (),
) -> list[str]:
    """Return a sentence for each of the largest patterns among the likely errors.

    Args:
        result: The audit's result. A model that is too weak gets no sentences.
        noun: What is labelled, in the plural, such as "boxes".
        label_counts: The number of labels by head and class. Boxes have the head "".
        typos: The head and the name of each class that is a typo of another.
        unlabelled_images: The objects in these are work still to do, and not left out.
    """
    counts = Counter(
        (finding.head, finding.given_label, finding.proposed_label)
        for finding in result.likely_errors()
        if finding.kind in ("wrong_class", "missing") and finding.image not in unlabelled_images
    )
    sentences = []
    for (head, given, proposed), count in [] if result.too_weak else counts.most_common():
        labels = label_counts[head, given or proposed]
        min_share = MIN_RENAMED_SHARE if given else MIN_MISSING_SHARE
        if (head, given) in typos and 2 * count > labels:
            sentences.append(
                f"The class {given} seems to be a typo of {proposed} ({noun}: {count})."
            )
        elif count < max(MIN_FINDINGS, min_share * labels):
            continue
        elif given:
            sentences.append(f"{count} of the {labels} {noun} named {given} look like {proposed}.")
        else:
            sentences.append(
                f"Objects of the class {proposed} are often left out:"
                f" {count} seem to have no box, and {labels} have one."
            )
    return sentences[:MAX_PATTERNS]
