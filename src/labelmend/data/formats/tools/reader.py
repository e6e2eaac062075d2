"""The exports of labelling tools. Each can hold boxes, strokes, and labels of whole images."""

from collections.abc import Iterator

from labelmend.core.dataset import TaskKind
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Labels, Shape
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools.base import UNEXPECTED, Document, Entry, cause
from labelmend.data.formats.tools.objects import boxes_of

TAG_SEPARATOR = "|"


def images_meant(source: Source, names: list[str], file: str) -> list[str]:
    """Return the images that match the first of an entry's names that matches any."""
    return next(filter(None, (source.images_named(name, file) for name in names)), [])


def entries(
    tool: type[Document], source: Source, labels: Labels
) -> Iterator[tuple[str, Document, Entry]]:
    """Yield every entry that names an image of the dataset, with that image and its file."""
    for file in source.with_suffix(tool.suffix):
        try:
            if not (document := tool.opened(source, file)):
                continue
            listed = [(entry, entry.names()) for entry in document.entries()]
        except UNEXPECTED as error:
            labels.report("malformed_label", file, cause(error))
            continue
        for entry, names in listed:
            if image := labels.image_for(names[0], images_meant(source, names, file), file):
                yield image, document, entry


def read_export(tool: type[Document], source: Source, settings: Settings) -> Labels:
    """Read all files of one tool, for the task that is asked for or that their shapes suggest."""
    labels, listed, with_several = Labels(), [], 0
    for image, document, entry in entries(tool, source, labels):
        annotation = Annotation(document.file, entry.in_pixels)
        try:
            labels.split_words.setdefault(image, [entry.subset(), *image.split("/")[:-1]])
            with_several += len(entry.annotations()) > 1
            if not entry.labelled():
                continue
            annotation.declared_size, annotation.cells = entry.size(), entry.cells()
            annotation.shapes, annotation.faults = read_shapes(entry)
            annotation.boxes = boxes_of(annotation.shapes, entry.brushes_are_objects)
        except UNEXPECTED as error:
            annotation.faults.append(("malformed_label", "", cause(error)))
        listed.append((image, annotation))
    annotations = [annotation for _, annotation in listed]
    labels.task = task = _task_of(annotations) if settings.task == "auto" else settings.task
    labels.of_pixels = labels.drawn = task == "masks"
    for image, annotation in listed:
        has_cells = bool(annotation.cells)
        _keep_labels_of(task, annotation)
        if task == "boxes" or annotation.shapes or annotation.faults or has_cells:
            labels.attach(image, annotation)
    cells = [cell for annotation in annotations for cell in annotation.cells.items()]
    tagged = {column for column, names in cells if len(names) > 1}
    labels.columns = [Column(c, TAG_SEPARATOR if c in tagged else "") for c in dict(cells)]
    if with_several:
        labels.notes.append(
            f"Images with several annotations, of which the last counts: {with_several}."
        )
    return labels


def _keep_labels_of(task: TaskKind, annotation: Annotation) -> None:
    if task != "boxes":
        annotation.boxes = []
    if task != "classes":
        annotation.cells = {}
    painted = [shape for shape in annotation.shapes if task == "masks" and shape.kind != "box"]
    annotation.shapes = sorted(painted, key=lambda shape: shape.z_order)


def read_shapes(entry: Entry) -> tuple[list[Shape], list[tuple[str, str, str]]]:
    """Return a labelled entry's shapes, and the kind, place and cause of each fault."""
    shapes, faults = [], []
    for position, node in enumerate(entry.nodes(), 1):
        where = f"shape {position}"
        try:
            if shape := entry.parse(node):
                shapes.append(_checked(shape, where))
        except UNEXPECTED as error:
            faults.append(("malformed_label", where, cause(error)))
    return shapes, faults


def _checked(shape: Shape, where: str) -> Shape:
    if not (isinstance(shape.name, str) and shape.name.strip()):
        raise MalformedError("the shape has no label")
    if not shape.points:
        raise MalformedError("the shape has no points")
    shape.name, shape.where = shape.name.strip(), where
    return shape


def _task_of(annotations: list[Annotation]) -> TaskKind:
    kinds = {shape.kind for annotation in annotations for shape in annotation.shapes}
    if kinds and "box" not in kinds and kinds != {"polygon"}:
        return "masks"
    return "classes" if not kinds and any(a.cells for a in annotations) else "boxes"
