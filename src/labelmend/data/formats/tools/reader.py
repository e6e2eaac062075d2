"""Read a labelling tool's export, which can hold boxes, strokes, or labels of whole images."""

from collections.abc import Iterator

from labelmend.core.dataset import TaskKind
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Fault, Labels, Shape
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.tools.base import STRUCTURE_ERRORS, Document, Entry, describe_error
from labelmend.data.formats.tools.objects import IGNORED_LABEL, boxes_of

TAG_SEPARATOR = "|"
UNSUPPORTED_SHAPES = "the image has only shapes that cannot be read as boxes, such as skeletons"
ONLY_ANSWERS = "the export has no shapes, and answers such as text or ratings are not boxes"


def matching_images(source: Source, names: list[str], file: str) -> list[str]:
    """Return the images that match the first of an entry's names that matches any."""
    return next(filter(None, (source.images_named(name, file) for name in names)), [])


def entries(
    tool: type[Document], source: Source, labels: Labels
) -> Iterator[tuple[str, Document, Entry]]:
    """Yield every entry that names an image of the dataset, with that image and its file."""
    # Label Studio may name the files in a target storage by their bare ids.
    bare_ids = [f for f in source.with_suffix("") if tool.suffix == ".json" and stem(f).isdecimal()]
    for file in (*source.with_suffix(tool.suffix), *bare_ids):
        try:
            if not (document := tool.parse_file(source, file)):
                continue
            listed = [(entry, entry.names()) for entry in document.entries()]
        except STRUCTURE_ERRORS as error:
            labels.report("malformed_label", file, describe_error(error))
            continue
        for entry, names in listed:
            if image := labels.image_for(names[0], matching_images(source, names, file), file):
                yield image, document, entry


def read_export(tool: type[Document], source: Source, settings: Settings) -> Labels:
    """Read all files of one tool, for the task that is asked for or that their shapes suggest."""
    labels = Labels()
    listed: list[tuple[str, Annotation]] = []
    unsupported: list[Annotation] = []
    answered: list[Annotation] = []
    files: dict[str, None] = {}
    annotated_repeatedly = 0
    for image, document, entry in entries(tool, source, labels):
        annotation = Annotation(document.file, entry.in_pixels)
        files[document.file] = None
        try:
            labels.subsets.setdefault(image, entry.subset())
            if not entry.labelled():
                continue
            if len(entry.annotations()) > 1:
                annotated_repeatedly += 1
            annotation.declared_size, annotation.cells = entry.size(), entry.cells()
            annotation.annotator = entry.annotator()
            annotation.shapes, annotation.faults = read_shapes(entry)
            annotation.boxes = boxes_of(annotation.shapes, entry.brushes_are_objects)
            if not (annotation.shapes or annotation.faults) and entry.nodes():
                (unsupported if _has_shape_nodes(entry) else answered).append(annotation)
        except STRUCTURE_ERRORS as error:
            annotation.faults.append(("malformed_label", "", describe_error(error)))
        listed.append((image, annotation))

    annotations = [annotation for _, annotation in listed]
    labels.task = task = _task_of(annotations) if settings.task == "auto" else settings.task
    labels.drawn = task == "masks"
    if task == "boxes":
        _drop_unrelated_brushes(annotations)
        for annotation in unsupported:
            annotation.faults.append(("malformed_label", "", UNSUPPORTED_SHAPES))
        if not any(annotation.shapes for annotation in annotations):
            for annotation in answered:
                annotation.faults.append(("malformed_label", "", ONLY_ANSWERS))
    for image, annotation in listed:
        has_cells = bool(annotation.cells)
        _keep_labels_of(task, annotation)
        if task == "boxes" or annotation.shapes or annotation.faults or has_cells:
            labels.attach(image, annotation)
    labels.columns = _columns_of(annotations)
    if not labels.annotations:
        labels.passed_over = dict.fromkeys(files, f"it holds no {task} that a person has labelled")
    if annotated_repeatedly:
        labels.notes.append(
            f"Images with several annotations, of which the last counts: {annotated_repeatedly}."
        )
    return labels


def _has_shape_nodes(entry: Entry) -> bool:
    return any(map(entry.is_shape, entry.nodes()))


def _drop_unrelated_brushes(annotations: list[Annotation]) -> None:
    """Drop the ignored regions that come from brushes of a class that never has a box.

    Such a class is stuff, such as road or sky. Its hull would hide the objects that stand on it.
    """
    boxed = {box.name for annotation in annotations for box in annotation.boxes if not box.ignore}
    boxed.add(IGNORED_LABEL)
    for annotation in annotations:
        annotation.boxes = [box for box in annotation.boxes if box.name in boxed]


def _columns_of(annotations: list[Annotation]) -> list[Column]:
    """Return the columns that are filled. One holds tags if any image has two names in it."""
    cells = [cell for annotation in annotations for cell in annotation.cells.items()]
    with_tags = {column for column, names in cells if len(names) > 1}
    return [Column(name, TAG_SEPARATOR if name in with_tags else "") for name in dict(cells)]


def _keep_labels_of(task: TaskKind, annotation: Annotation) -> None:
    """Remove the labels of other tasks, and put the shapes in the order of painting."""
    if task != "boxes":
        annotation.boxes = []
    if task != "classes":
        annotation.cells = {}
    painted = [shape for shape in annotation.shapes if task == "masks" and shape.kind != "box"]
    annotation.shapes = sorted(painted, key=lambda shape: shape.z_order)


def read_shapes(entry: Entry) -> tuple[list[Shape], list[Fault]]:
    """Return a labelled entry's shapes, and a fault for each that cannot be read."""
    shapes, faults = [], []
    for position, node in enumerate(entry.nodes(), 1):
        where = f"shape {position}"
        try:
            if shape := entry.parse(node):
                shapes.append(_checked(shape, where))
        except STRUCTURE_ERRORS as error:
            faults.append(("malformed_label", where, describe_error(error)))
    return shapes, faults


def _checked(shape: Shape, where: str) -> Shape:
    if not (isinstance(shape.name, str) and shape.name.strip()):
        raise MalformedError("the shape has no label")
    if not shape.points:
        raise MalformedError("the shape has no points")
    shape.name, shape.where = shape.name.strip(), where
    return shape


def _task_of(annotations: list[Annotation]) -> TaskKind:
    """Return masks for strokes without any box, classes for only cells, and otherwise boxes."""
    kinds = {shape.kind for annotation in annotations for shape in annotation.shapes}
    if kinds and "box" not in kinds and kinds != {"polygon"}:
        return "masks"
    return "classes" if not kinds and any(a.cells for a in annotations) else "boxes"
