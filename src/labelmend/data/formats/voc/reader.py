"""Pascal VOC: one XML file for each image."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.data.formats.source import (
    Annotation,
    Labels,
    MalformedError,
    RawBox,
    Source,
    declared_size,
    number,
    stem,
)

MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}


def _text(element: Element, path: str) -> str:
    return element.findtext("/".join(f"{{*}}{tag}" for tag in path.split("/")), "").strip()


def parse_object(element: Element, where: str) -> RawBox:
    if not (name := _text(element, "name")):
        raise MalformedError("the object has no name")
    xyxy = tuple(
        number(_text(element, f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    return RawBox(name, xyxy, where, _text(element, "difficult").lower() in ("1", "true"))


def _read_file(source: Source, file: str) -> tuple[str, Annotation] | None:
    """The image that a file names, and its labels; None for XML of another kind."""
    annotation = Annotation(file, in_pixels=True)
    try:
        root = fromstring(source.read(file))
    except (ParseError, ValueError, LookupError) as error:
        where = f"line {error.position[0]}" if isinstance(error, ParseError) else ""
        annotation.faults.append(("malformed_label", where, f"unreadable XML: {error}"))
        return "", annotation
    if root.tag.rpartition("}")[2].lower() != "annotation":
        return None
    annotation.declared_size = declared_size(_text(root, "size/width"), _text(root, "size/height"))
    for position, element in enumerate(root.iterfind("{*}object"), 1):
        try:
            annotation.boxes.append(parse_object(element, f"object {position}"))
        except MalformedError as error:
            annotation.faults.append(("malformed_label", f"object {position}", str(error)))
    return _text(root, "filename"), annotation


def read(source: Source, settings: Settings) -> Labels:
    labels = Labels(not_images={i for i in source.images if MASK_FOLDERS & set(i.split("/"))})
    files = source.with_suffix(".xml")
    for named, annotation in filter(None, prefetch(lambda f: _read_file(source, f), files)):
        file = annotation.file
        by_name = source.find_images(named, file, skip=labels.not_images)
        by_stem = source.find_images(
            f"{stem(file)}.xml", file, labels.not_images, any_extension=True
        )
        # Renaming both files leaves `filename` pointing at what is now another image.
        found = by_name if by_name and (not by_stem or set(by_name) & set(by_stem)) else by_stem
        if image := labels.image_for(named or stem(file), found, file):
            labels.attach(image, annotation)
    return labels
