"""Lint about pairs of images: copies whose labels disagree, and copies across the user's splits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.geometry import as_array, iou
from labelmend.data.groups import originals

KINDS = ("conflicting_duplicate", "split_leak")
"""Neither means that a label was misread."""
SAME_BOX = 0.5


def twin_lint(dataset: Dataset, copies: list[list[int]]) -> Iterator[Finding]:
    samples, variants = dataset.samples, defaultdict(list)
    for members in copies:
        twins = [samples[member] for member in members]
        yield from _other_classes(dataset, twins) if dataset.heads else _other_objects(twins)
    if len({sample.split for sample in samples}) > 1:
        for row, original in enumerate(originals(samples)):
            variants[original].append(row)
        yield from leaks(samples, [*copies, *variants.values()], "the same picture as")


def leaks(samples: list[Sample], sets: Iterable[Iterable[int]], relation: str) -> list[Finding]:
    """One for each validation or test image that has a twin in an earlier split."""
    order, found = ("train", "val", "test"), dict[str, Finding]()
    for members in sets:
        first, *rest = sorted((samples[row] for row in members), key=lambda s: order.index(s.split))
        for twin in (twin for twin in rest if twin.split != first.split):
            detail = f"in {twin.split}, and {relation} {first.image} in {first.split}"
            found.setdefault(
                twin.image,
                Finding(image=twin.image, kind="split_leak", file=twin.image, detail=detail),
            )
    return list(found.values())


def _conflict(twin: Sample, detail: str, head: str = "", label: str = "") -> Finding:
    place = {"image": twin.image, "file": twin.label_file, "where": twin.where, "head": head}
    said = {"kind": KINDS[0], "given_label": label, "detail": f"the same picture as {detail}"}
    return Finding.model_validate(place | said)


def _other_classes(dataset: Dataset, twins: list[Sample]) -> Iterator[Finding]:
    for head in dataset.heads:
        by_class = {head.given(twin): twin for twin in twins if head.given(twin) >= 0}
        for twin in (twin for twin in twins if len(by_class) > 1 and head.given(twin) >= 0):
            label, other = next(p for p in by_class.items() if p[0] != head.given(twin))
            detail = f"{other.image}, which is {head.classes[label]}"
            yield _conflict(twin, detail, head.name, head.classes[head.given(twin)])


def _other_objects(twins: list[Sample]) -> Iterator[Finding]:
    """Each is held against the first. Masks must show the same classes."""
    first, *rest = [twin for twin in twins if twin.trainable] or twins[:1]
    for twin in rest:
        agree = first.taught == twin.taught and len(first.objects) == len(twin.objects)
        if agree and twin.objects:
            same = iou(*(as_array([b.xyxy for b in s.objects]) for s in (first, twin))) > SAME_BOX
            same &= [[a.label == b.label for b in twin.objects] for a in first.objects]
            agree = bool(same.any(0).all() and same.any(1).all())
        if not agree:
            yield _conflict(twin, f"{first.image}, which is labelled otherwise")
