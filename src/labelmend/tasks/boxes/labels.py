"""The operations on boxes that need no model."""

from labelmend.core.csv_cells import box_cells, path_cell, text_cell, to_csv
from labelmend.core.dataset import Box, Finding, Sample
from labelmend.core.duplicate_boxes import find_repeats
from labelmend.core.geometry import SAME_LABEL_IOU, SAME_OBJECT_IOU, pair_iou
from labelmend.core.predictions import ImagePrediction
from labelmend.core.results import MIN_SHOWN_PROBABILITY
from labelmend.data.box_edits import BAD_OUTLINE, edit_boxes, has_outline
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, NamedBox, Proposal, TaskLabels


class BoxLabels(TaskLabels):
    """What reviews, exports and reports need to know of box labels."""

    display = "boxes"
    unlabelled_note = (
        "Images with no label file: {}. They are ranked, but are not trained on as they are and do"
        " not count as errors. An empty label file marks an image as background."
    )

    def current_fix(self, fix: Finding, sample: Sample) -> Finding | None:
        if fix.proposed_xyxy and fix.proposed_label not in self.dataset.classes:
            return None
        if fix.given_xyxy:
            return self._fix_of_given_box(fix, sample)
        if not fix.proposed_xyxy:  # it marks the image as background
            return None if sample.label_file else fix
        is_labelled = any(
            pair_iou(box.xyxy, fix.proposed_xyxy) > SAME_OBJECT_IOU
            for box in self._boxes_of_class(sample, fix.proposed_label)
        )
        return None if is_labelled else fix

    def _fix_of_given_box(self, fix: Finding, sample: Sample) -> Finding | None:
        """Return the fix, aimed at today's copy of the box that it names, or None if it is gone."""
        candidates = self._boxes_of_class(sample, fix.given_label)
        matches = [b for b in candidates if pair_iou(b.xyxy, fix.given_xyxy) > SAME_LABEL_IOU]
        # Of two boxes that coincide, take the one that the fix names.
        box = min(matches, key=lambda box: box.where != fix.where, default=None)
        if not box:
            return None
        if fix.kind == "duplicate" and not any(
            box in (repeat.box, repeat.earlier) and repeat.probability >= MIN_SHOWN_PROBABILITY
            for repeat in find_repeats(candidates)
        ):
            return None
        if fix.kind == BAD_OUTLINE and has_outline(box, fix.proposed_outline):
            return None
        target = box.xyxy if fix.proposed_xyxy == fix.given_xyxy else fix.proposed_xyxy
        return fix.model_copy(
            update={"where": box.where, "given_xyxy": box.xyxy, "proposed_xyxy": target}
        )

    def _boxes_of_class(self, sample: Sample, name: str) -> list[Box]:
        return [box for box in sample.objects if self.dataset.classes[box.label] == name]

    def new_label_key(self, finding: Finding, sample: Sample) -> str | None:
        return None if sample.label_file else "label file"

    def with_proposal(self, sample: Sample, proposal: Proposal, data: Store) -> ImageLabels:
        classes = self.dataset.classes
        boxes = [
            NamedBox(
                classes[box.label], box.xyxy, fix.score, fix.where, False, fix.proposed_outline
            )
            if fix
            else NamedBox(classes[box.label], box.xyxy, 0, box.where, box.ignore)
            for box, fix in edit_boxes(sample.boxes, proposal.fixes, classes)
        ]
        boxes += [
            NamedBox(box.label, box.xyxy, box.confidence)
            for box in proposal.prediction.labels
            if box.xyxy
        ]
        return ImageLabels(boxes=boxes)

    def prediction_files(self, predictions: dict[str, ImagePrediction]) -> dict[str, bytes]:
        rows = (
            [
                path_cell(sample.image),
                text_cell(box.label),
                f"{box.confidence:.6f}",
                *box_cells(box.xyxy, sample),
            ]
            for sample in self.dataset.samples
            for box in predictions[sample.image].labels
        )
        header = ("image", "label", "confidence", "x1", "y1", "x2", "y2")
        return {"predictions.csv": to_csv(header, rows).encode()}
