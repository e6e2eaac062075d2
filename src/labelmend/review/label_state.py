"""An image's labels as a reviewer sees them, and the changes that lead to other labels."""

from collections.abc import Iterator, Sequence
from operator import not_
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, field_validator
from scipy.optimize import linear_sum_assignment

from labelmend.core.dataset import Box, Dataset, Finding, Head, Ring, Sample, Xyxy
from labelmend.core.geometry import SAME_OBJECT_IOU, as_array, iou, pair_iou
from labelmend.data.box_edits import BAD_OUTLINE, has_outline
from labelmend.data.change_kinds import NEW_LABEL
from labelmend.data.formats.tools.reader import TAG_SEPARATOR
from labelmend.data.tags import composed, edit_cell

UNMOVED_PIXELS = 0.05
"""An edge that moves by less than this has only been rounded by a labelling tool."""
MIN_MOVED_IOU = 0.1
"""A box that overlaps its old place by less is a new box, and the old one is deleted."""
SAME_CLASS_BONUS = 0.05
"""Among boxes that overlap about equally, this pairs those of one class."""


def _require_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a class needs a name")
    return name


ClassName = Annotated[str, AfterValidator(_require_name)]


class LabelledBox(BaseModel):
    """A box with the name of its class."""

    label: ClassName
    xyxy: Xyxy
    outline: list[Ring] = Field(default=[], exclude_if=not_)
    """The polygons that a review has given it. A label that keeps its own has none here."""

    @field_validator("xyxy")
    @classmethod
    def _check_corners(cls, xyxy: Xyxy) -> Xyxy:
        x1, y1, x2, y2 = xyxy
        if not (0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1):
            raise ValueError("a box needs an area, and corners in fractions of its image")
        return xyxy


class LabelState(BaseModel):
    """All labels of one image, in terms that depend on neither its format nor its class ids."""

    boxes: list[LabelledBox] = []
    """The objects. Regions to ignore are left out, because a review never changes them."""
    cells: dict[str, list[ClassName]] = {}
    """The class, or the tags, of each label column."""
    mask: str = ""
    """The start of the mask's digest."""

    @classmethod
    def of(cls, sample: Sample, dataset: Dataset) -> LabelState:
        """Return the sample's labels as they are now."""
        cells = {column: [name] for column, name in sample.pending_cells.items()}
        for head in dataset.heads:
            if (given := head.given(sample)) >= 0:
                label = head, head.classes[given]
                cells[head.column] = edit_cell(cells.get(head.column, []), [label])
        boxes = [
            LabelledBox.model_construct(label=dataset.classes[box.label], xyxy=box.xyxy)
            for box in sample.objects
        ]
        mask = sample.mask.digest[:16] if sample.mask else ""
        return cls.model_construct(boxes=boxes, cells=cells, mask=mask)

    def equals(self, other: LabelState, sample: Sample, pixels: float = UNMOVED_PIXELS) -> bool:
        """Return whether both have the same labels, if an edge may be off by so many pixels."""
        if (self.mask, self._cell_sets()) != (other.mask, other._cell_sets()):
            return False
        pairs = [(self.boxes[a], other.boxes[b]) for a, b in pair_boxes(self.boxes, other.boxes)]
        return len(pairs) == len(self.boxes) == len(other.boxes) and all(
            composed(a.label) == composed(b.label) and is_unmoved(a.xyxy, b.xyxy, sample, pixels)
            for a, b in pairs
        )

    def _cell_sets(self) -> dict[str, set[str]]:
        return {column: set(map(composed, names)) for column, names in self.cells.items() if names}


def is_unmoved(first: Xyxy, second: Xyxy, sample: Sample, pixels: float = UNMOVED_PIXELS) -> bool:
    """Return whether no edge of two boxes in the sample differs by more than so many pixels."""
    return bool(np.allclose(sample.in_pixels(first), sample.in_pixels(second), 0, pixels))


def pair_boxes(old: Sequence[LabelledBox], new: Sequence[LabelledBox]) -> list[tuple[int, int]]:
    """Return the indices of the old and the new boxes that are the same label, moved or not."""
    overlap = iou(*(as_array([box.xyxy for box in boxes]) for boxes in (old, new)))
    old_names, new_names = (np.array([box.label for box in boxes], str) for boxes in (old, new))
    # The power keeps a box that stayed in its place from being given up for two looser pairs.
    worth = overlap**4 + SAME_CLASS_BONUS * (overlap + (old_names[:, None] == new_names))
    rows, columns = linear_sum_assignment(worth * (overlap >= MIN_MOVED_IOU), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if overlap[pair] >= MIN_MOVED_IOU]


def changes_to(state: LabelState, sample: Sample, dataset: Dataset) -> list[Finding]:
    """Return the changes that give a sample the boxes and the class labels of a state."""
    if dataset.task != "boxes":
        return list(_cell_changes(state, sample, dataset))
    pairs = dict(pair_boxes(LabelState.of(sample, dataset).boxes, state.boxes))
    paired = set(pairs.values())
    changes = [
        box_change(box, state.boxes[pairs[index]] if index in pairs else None, sample, dataset)
        for index, box in enumerate(sample.objects)
    ]
    changes += [
        box_change(None, box, sample, dataset)
        for index, box in enumerate(state.boxes)
        if index not in paired
    ]
    if not (sample.label_file or state.boxes):
        return [background_change(sample)]
    return [change for change in changes if change]


def background_change(sample: Sample) -> Finding:
    """Return the change that labels an unlabelled image as having no object."""
    return Finding(image=sample.image, kind="background", detail="found no object")


def box_change(
    old: Box | None, new: LabelledBox | None, sample: Sample, dataset: Dataset
) -> Finding | None:
    """Return the change that adds, alters or deletes one box, or None if it stays as it is."""
    change = Finding(image=sample.image, kind="", file=sample.label_file)
    if new:
        if new.label not in dataset.classes:  # it may differ from a class in its Unicode form alone
            same = (name for name in dataset.classes if composed(name) == composed(new.label))
            new = new.model_copy(update={"label": next(same, new.label)})
        change.proposed_label, change.proposed_xyxy = new.label, new.xyxy
        change.kind = "missing" if sample.label_file else NEW_LABEL
        change.detail = f"added {'an outline' if new.outline else 'a box'} for {new.label}"
        change.proposed_outline = new.outline
    if not old:
        return change
    given = dataset.classes[old.label]
    change.where, change.given_label, change.given_xyxy = old.where, given, old.xyxy
    if not new:
        change.kind, change.detail = "spurious", f"deleted the {given} box"
    elif new.label == given and _is_redrawn(old, new):
        change.kind, change.detail = BAD_OUTLINE, f"redrew the {given} outline"
    elif is_unmoved(old.xyxy, new.xyxy, sample):
        if new.label == given:
            return None
        change.proposed_xyxy = old.xyxy
        change.kind, change.detail = "wrong_class", f"changed {given} to {new.label}"
    elif new.label == given:
        change.kind = "loose" if pair_iou(old.xyxy, new.xyxy) > SAME_OBJECT_IOU else "misplaced"
        change.detail = f"moved the {given} box"
    else:
        change.kind = "wrong_class_misplaced"
        change.detail = f"moved the {given} box, and changed it to {new.label}"
    return change


def _is_redrawn(old: Box, new: LabelledBox) -> bool:
    """Return whether a label stays on its object, and gets another outline there."""
    stays = pair_iou(old.xyxy, new.xyxy) > SAME_OBJECT_IOU
    return bool(new.outline) and stays and not has_outline(old, new.outline)


def _cell_changes(state: LabelState, sample: Sample, dataset: Dataset) -> Iterator[Finding]:
    """Yield a change for each head that differs. A column that the state lacks stays as it is."""
    current = LabelState.of(sample, dataset).cells
    for column, names in state.cells.items():
        given_names = current.get(column, [])
        heads = [head for head in dataset.heads if head.column == column]
        if heads and heads[0].tag:
            labels = _tag_labels(heads, given_names, names)
        elif names:
            spelling = {composed(name): name for head in heads for name in head.classes}
            name = TAG_SEPARATOR.join(spelling.get(composed(name), name) for name in names)
            labels = [(column, "".join(given_names), name)]
        else:
            labels = []
        for head_name, given, proposed in labels:
            if given != proposed:
                yield Finding(
                    image=sample.image,
                    kind="wrong_class" if given else NEW_LABEL,
                    file=sample.label_file,
                    where=sample.where,
                    head=head_name,
                    given_label=given,
                    proposed_label=proposed,
                    detail=f"changed {given} to {proposed}" if given else f"labelled {proposed}",
                )


def _tag_labels(heads: list[Head], old: list[str], new: list[str]) -> list[tuple[str, str, str]]:
    """Return the head, the given label and the new label of each tag that is written."""
    column, nothing = heads[0].column, heads[0].nothing
    tags = {composed(tag): tag for tag in (*new, *(head.tag for head in heads)) if tag != nothing}

    def label(tag: str, names: list[str]) -> str:
        return tag if composed(tag) in map(composed, names) else f"no {tag}"

    labels = [
        (f"{column}: {t}", label(t, old) if old else "", label(t, new)) for t in tags.values()
    ]
    if old or not new:
        return labels if old else []
    # Absent tags are not written, but a first label with no tag at all still needs one change.
    return [row for row in labels if row[0] == f"{column}: {row[2]}"] or labels[:1]


def classes_shown(sample: Sample, findings: list[Finding], dataset: Dataset) -> set[str]:
    """Return the classes by which a reviewer can filter an image: the given and the proposed."""
    names = {name for finding in findings for name in (finding.given_label, finding.proposed_label)}
    if dataset.heads:
        given = (
            head.classes[index] for head in dataset.heads if (index := head.given(sample)) >= 0
        )
    else:
        given = (dataset.classes[label] for label in sample.class_ids)
    return names.union(given) - {""}


def is_of_known_class(change: Finding, dataset: Dataset) -> bool:
    """Return whether the dataset already has the class that a change proposes, if any."""
    if change.head:
        heads = (head for head in dataset.heads if head.name == change.head)
        return any(change.proposed_label in head.classes for head in heads)
    return change.proposed_label in ("", *dataset.classes)


def add_heads_for(changes: list[Finding], dataset: Dataset) -> None:
    """Give the dataset the heads that changes name and that it lacks, so that they can be written.

    Those are new tags, and columns that have had fewer than two classes so far.
    """
    known = {head.name for head in dataset.heads}
    tag_heads = {head.column: head for head in dataset.heads if head.tag}
    for name in dict.fromkeys(c.head for c in changes if c.head and c.head not in known):
        head = Head(name=name, column=name, classes=[])
        for column, example in tag_heads.items():
            if name.startswith(f"{column}: "):
                tag = name.removeprefix(f"{column}: ")
                head = example.model_copy(update={"name": name, "tag": tag, "classes": []})
        dataset.heads.append(head)
