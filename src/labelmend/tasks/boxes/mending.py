"""Which findings become changes, and what the dataset is like with them."""

from collections.abc import Iterator

from labelmend.core.dataset import Box, Dataset, Finding, Sample, by_image
from labelmend.core.geometry import Floats, as_array, iou
from labelmend.core.results import DOUBTFUL, LIKELY, UNSURE, WEAK, Assessment, Mending, Verdict
from labelmend.data.box_edits import edit_boxes
from labelmend.tasks.boxes.matching import FOREGROUND_IOU


def propose(dataset: Dataset, verdict: Verdict, confidence: float) -> Mending:
    samples = {sample.image: sample for sample in dataset.samples}
    has_background = any(sample.trainable and not sample.boxes for sample in dataset.samples)
    mending = Mending(changes=[], doubts=[])
    for entry in verdict.ranking:
        sample = samples[entry.image]
        if sample.label_file:
            suspects = [finding for finding in entry.findings if finding.score >= DOUBTFUL]
            sure = list(_consistent(sample, [f for f in suspects if f.certainty > confidence]))
        else:
            suspects, sure = _pseudo_labels(entry, confidence, has_background)
        sure = [] if verdict.too_weak else sure
        settled = {change.where for change in sure if change.where}
        mending.changes += sure
        mending.doubts += [
            finding.because(WEAK if verdict.too_weak else UNSURE)
            for finding in suspects
            if finding not in sure and finding.where not in settled
        ]
    return mending


def doubted_places(entry: Assessment) -> Floats:
    doubts = (finding for finding in entry.findings if finding.score >= DOUBTFUL)
    return as_array([xyxy for f in doubts for xyxy in (f.given_xyxy, f.proposed_xyxy) if xyxy])


def _consistent(sample: Sample, changes: list[Finding]) -> Iterator[Finding]:
    """One change for a label, deletions first, and no second box on an object that has one."""
    boxes, changed = {box.where: box.xyxy for box in sample.objects}, set()
    for number, change in enumerate(sorted(changes, key=lambda c: bool(c.proposed_xyxy))):
        name, fix = change.where or str(number), change.proposed_xyxy
        others = as_array([xyxy for where, xyxy in boxes.items() if where != name])
        placed = as_array(fix if fix and fix != change.given_xyxy else [])
        if name in changed or (iou(placed, others) >= FOREGROUND_IOU).any():
            continue
        changed.add(name)
        boxes.pop(name, None)
        boxes |= {name: fix} if fix else {}
        yield change


def _pseudo_labels(
    entry: Assessment, confidence: float, has_background: bool
) -> tuple[list[Finding], list[Finding]]:
    """What the image would get, and what it gets: all or nothing, since a label file says that
    there are no other objects.
    """
    found = [
        finding.model_copy(update={"kind": "pseudo_label", "detail": f"a {finding.proposed_label}"})
        for finding in entry.findings
        if finding.score > LIKELY
    ]
    passed_over = max((f.certainty for f in entry.findings if f.score <= LIKELY), default=0)
    if not found:
        # Where every labelled image has objects, seeing none is more likely the model's failure.
        empty = 1 - max((finding.score for finding in entry.findings), default=0)
        detail = "no object was found"
        found = [
            Finding(
                image=entry.image,
                kind="background",
                score=empty,
                certainty=empty * entry.judged * has_background,
                detail=detail,
            )
        ]
    least = min(1 - passed_over, *(finding.certainty for finding in found))
    return found, found if least > confidence else []


def applied(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Where a label or an object is in doubt, the samples teach nothing either way."""
    changes, doubts = by_image(mending.changes), by_image(mending.doubts)

    def mended(sample: Sample) -> Sample:
        made, in_doubt = changes[sample.image], doubts[sample.image]
        if not (made or sample.label_file):
            return sample
        doubted = {finding.where for finding in in_doubt}
        boxes = [
            _ignored(box) if not change and box.where in doubted else box
            for box, change in edit_boxes(sample.boxes, made, dataset.classes)
        ]
        boxes += [_ignored(box) for box, _ in edit_boxes([], in_doubt, dataset.classes)]
        return sample.model_copy(update={"boxes": boxes, "label_file": sample.label_file or "new"})

    return [mended(sample) for sample in dataset.samples]


def _ignored(box: Box) -> Box:
    return box.model_copy(update={"ignore": True})
