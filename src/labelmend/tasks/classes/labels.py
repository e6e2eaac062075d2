"""The operations on class labels that need no model."""

from collections import defaultdict

from labelmend.core.csv_cells import path_cell, text_cell, to_csv
from labelmend.core.dataset import Finding, Head, Sample, cell_of
from labelmend.core.predictions import ImagePrediction
from labelmend.data.tags import edit_cell
from labelmend.storage.base import Store
from labelmend.tasks.labels import ImageLabels, LabelColumn, Proposal, TaskLabels


class ClassLabels(TaskLabels):
    display = "gallery"
    unlabelled_note = (
        "Unlabelled images: {}. They are not ranked. Models learn from those not held out."
    )

    def _head(self, name: str) -> Head | None:
        return next((head for head in self.dataset.heads if head.name == name), None)

    def label_columns(self) -> list[LabelColumn]:
        columns = []
        for name in self.dataset.columns:
            heads = [head for head in self.dataset.heads if head.column == name]
            choices: list[str] = []
            for head in heads:
                choices += filter(None, [head.nothing, head.tag]) if head.tag else head.classes
            holds_tags = any(head.tag for head in heads)
            columns.append(LabelColumn(name, heads, list(dict.fromkeys(choices)), holds_tags))
        return columns

    def current_fix(self, fix: Finding, sample: Sample) -> Finding | None:
        head = self._head(fix.head)
        if not head or fix.proposed_label not in head.classes:
            return None
        index = head.given(sample)
        given_label = head.classes[index] if index >= 0 else ""
        return fix if given_label == fix.given_label else None

    def new_label_key(self, finding: Finding, sample: Sample) -> str | None:
        head = self._head(finding.head)
        return head.column if head and head.tag and head.given(sample) < 0 else None

    def with_proposal(self, sample: Sample, proposal: Proposal, data: Store) -> ImageLabels:
        cells: dict[str, list[str]] = {}
        fixed = {fix.head: fix.proposed_label for fix in proposal.fixes}
        for head in self.dataset.heads:
            if head.given(sample) >= 0:
                label = fixed.get(head.name, head.classes[head.given(sample)])
                cells[head.column] = edit_cell(cells.get(head.column, []), [(head, label)])
            elif cell := proposal.cells.get(head.column):
                cells[head.column] = cell.split(head.separator) if head.separator else [cell]
        return ImageLabels(cells={column: names for column, names in cells.items() if names})

    def prediction_files(self, predictions: dict[str, ImagePrediction]) -> dict[str, bytes]:
        heads = self.dataset.heads
        head_indices = defaultdict(list)
        for index, head in enumerate(heads):
            head_indices[head.column].append(index)

        def row(image: str) -> list[str]:
            cells, confidences = [], []
            for indices in head_indices.values():
                labels = [predictions[image].labels[index] for index in indices]
                cell = cell_of([heads[i] for i in indices], (label.label for label in labels))
                cells.append(text_cell(cell))
                confidences.append(f"{min(label.confidence for label in labels):.6f}")
            return [path_cell(image), *cells, *confidences]

        header = ["image", *head_indices, *(f"{column}_confidence" for column in head_indices)]
        rows = (row(sample.image) for sample in self.dataset.samples)
        return {"predictions.csv": to_csv([*map(text_cell, header)], rows).encode()}

    def predicted_classes(self, prediction: ImagePrediction) -> list[str]:
        return [
            self.dataset.classes[head.first + head.classes.index(label.label)]
            for head, label in zip(self.dataset.heads, prediction.labels, strict=True)
        ]
