"""The exports of labelling tools. Each can hold boxes, strokes, and labels of whole images."""

from collections.abc import Iterator

from labelmend.core.dataset import TaskKind
from labelmend.core.settings import Settings
from labelmend.data.formats.source import (
    Annotation,
    Column,
    Labels,
    MalformedError,
    RawBox,
    Shape,
    Source,
)
from labelmend.data.formats.tools.base import UNEXPECTED, Document, Entry, cause

TAG_SEPARATOR = "|"


def entries(
    tool: type[Document], source: Source, labels: Labels
) -> Iterator[tuple[str, Document, Entry]]:
    """Every entry that names an image of the dataset, with that image."""
    for file in source.with_suffix(tool.suffix):
        try:
            document = tool.opened(source, file)
            listed = [(entry, entry.names()) for entry in document.entries()] if document else []
        except UNEXPECTED as error:
            labels.report("malformed_label", file, cause(error))
            continue
        for entry, names in listed:
            meant = (source.images_named(name, file) for name in names)
            if image := labels.image_for(names[0], next(filter(None, meant), []), file):
                assert document
                yield image, document, entry


def read_export(tool: type[Document], source: Source, settings: Settings) -> Labels:
    labels, found, several = Labels(), [], 0
    for image, document, entry in entries(tool, source, labels):
        annotation = Annotation(document.file, entry.in_pixels)
        try:
            labels.split_words.setdefault(image, [entry.subset(), *image.split("/")[:-1]])
            several += len(entry.annotations()) > 1
            if not entry.labelled():
                continue
            annotation.declared_size, annotation.cells = entry.size(), entry.cells()
            _add_shapes(annotation, entry)
        except UNEXPECTED as error:
            annotation.faults.append(("malformed_label", "", cause(error)))
        found.append((image, annotation))
    task = settings.task if settings.task != "auto" else _task_of([own for _, own in found])
    for image, annotation in found:
        if task == "boxes":
            outlined = (s for s in annotation.shapes if s.kind in ("box", "polygon"))
            annotation.boxes = [RawBox(s.name, s.hull(), s.where) for s in outlined]
        annotation.shapes = [s for s in annotation.shapes if task == "masks" and s.kind != "box"]
        if task == "boxes" or annotation.shapes or annotation.faults or annotation.cells:
            labels.attach(image, annotation)
    if task == "classes":
        cells = [pair for _, annotation in found for pair in annotation.cells.items()]
        tagged = {column for column, said in cells if len(said) > 1}
        labels.columns = [Column(name, TAG_SEPARATOR * (name in tagged)) for name in dict(cells)]
    labels.task = task
    labels.of_pixels = labels.drawn = task == "masks"
    if several:
        labels.notes.append(
            f"Images with several annotations, of which the last counts: {several}."
        )
    return labels


def _add_shapes(annotation: Annotation, entry: Entry) -> None:
    for position, node in enumerate(entry.nodes(), 1):
        where = f"shape {position}"
        try:
            if shape := entry.parse(node):
                annotation.shapes.append(_checked(shape, where))
        except UNEXPECTED as error:
            annotation.faults.append(("malformed_label", where, cause(error)))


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
    return "classes" if not kinds and any(own.cells for own in annotations) else "boxes"
