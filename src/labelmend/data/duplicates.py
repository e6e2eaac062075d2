"""Lint about pairs of images: copies whose labels disagree, and copies across the user's splits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from labelmend.core.dataset import Dataset, Finding, Sample, Split
from labelmend.core.geometry import as_array, iou
from labelmend.data.groups import originals

SPLIT_ORDER: tuple[Split, ...] = ("train", "val", "test")
SAME_BOX_IOU = 0.5


def duplicate_lint(dataset: Dataset) -> Iterator[Finding]:
    """Yield a finding for each copy that is labelled differently or lies in another split."""
    samples = dataset.samples
    for rows in dataset.copies:
        duplicates = [samples[row] for row in rows]
        if dataset.task == "classes":
            yield from _class_conflicts(dataset, duplicates)
        else:
            yield from _object_conflicts(duplicates)
    if len({sample.split for sample in samples}) > 1:
        rows_by_original = defaultdict(list)
        for row, original in enumerate(originals(samples)):
            rows_by_original[original].append(row)
        related = [*dataset.copies, *rows_by_original.values()]
        yield from split_leaks(samples, related, "the same picture as")


def split_leaks(
    samples: list[Sample], related: Iterable[Iterable[int]], relation: str
) -> list[Finding]:
    """Return one finding for each validation or test image with a relative in an earlier split.

    Args:
        samples: The dataset's samples.
        related: Sets of rows that should lie in one split.
        relation: How the finding words their relation, such as "the same picture as".
    """
    findings: dict[str, Finding] = {}
    for rows in related:
        members = (samples[row] for row in rows)
        first, *rest = sorted(members, key=lambda sample: SPLIT_ORDER.index(sample.split))
        for sample in rest:
            if sample.split != first.split and sample.image not in findings:
                findings[sample.image] = Finding(
                    image=sample.image,
                    kind="split_leak",
                    file=sample.image,
                    detail=f"in {sample.split}, and {relation} {first.image} in {first.split}",
                )
    return list(findings.values())


def _class_conflicts(dataset: Dataset, duplicates: list[Sample]) -> Iterator[Finding]:
    """Report every labelled copy, for each head on which the copies disagree."""
    for head in dataset.heads:
        labelled = [(head.given(s), s) for s in duplicates if head.given(s) >= 0]
        example_of = dict(labelled)
        if len(example_of) < 2:
            continue
        for label, sample in labelled:
            other = next(other for other in example_of if other != label)
            detail = f"{example_of[other].image}, which is {head.classes[other]}"
            yield _conflict(sample, detail, head.name, head.classes[label])


def _object_conflicts(duplicates: list[Sample]) -> Iterator[Finding]:
    """Report each copy whose boxes, or the classes in whose mask, differ from the first's."""
    labelled = [sample for sample in duplicates if sample.trainable]
    for sample in labelled[1:]:
        if not _same_objects(labelled[0], sample):
            yield _conflict(sample, f"{labelled[0].image}, which is labelled otherwise")


def _same_objects(first: Sample, second: Sample) -> bool:
    if first.class_ids != second.class_ids or len(first.objects) != len(second.objects):
        return False
    if not first.objects:
        return True
    corners = (as_array([box.xyxy for box in sample.objects]) for sample in (first, second))
    matches = iou(*corners) > SAME_BOX_IOU
    matches &= [[a.label == b.label for b in second.objects] for a in first.objects]
    return bool(matches.any(0).all() and matches.any(1).all())


def _conflict(sample: Sample, other: str, head: str = "", label: str = "") -> Finding:
    return Finding(
        image=sample.image,
        kind="conflicting_duplicate",
        file=sample.label_file,
        where=sample.where,
        head=head,
        given_label=label,
        detail=f"the same picture as {other}",
    )
