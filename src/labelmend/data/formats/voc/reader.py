"""Read Pascal VOC, which has one XML file for each image."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.object_shapes import RawShape
from labelmend.data.formats.parsing import MalformedError, declared_size, number, xml_text
from labelmend.data.formats.rotation import rotated_corners, rotated_hull
from labelmend.data.formats.source import Source, stem

MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}
GEOMETRY_TAGS = ("polygon", "segm", "robndbox", "part", "point", "keypoints")
"""The elements that give an object more geometry than its box."""


def _text(element: Element, path: str) -> str:
    """Return the text at a path such as `size/width`, in any XML namespace."""
    return element.findtext("/".join(f"{{*}}{tag}" for tag in path.split("/")), "").strip()


def parse_object(element: Element, where: str) -> RawBox:
    if not (name := _text(element, "name")):
        raise MalformedError("the object has no name")
    xyxy = tuple(
        number(_text(element, f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    difficult, degrees = _text(element, "difficult").lower() in ("1", "true"), _rotation(element)
    plain = not degrees and all(element.find(f"{{*}}{tag}") is None for tag in GEOMETRY_TAGS)
    shape = RawShape([rotated_corners(xyxy, degrees)], oriented=True) if degrees else None
    return RawBox(name, rotated_hull(xyxy, degrees), where, difficult, plain, shape)


def _rotation(element: Element) -> float:
    """Return the angle by which CVAT rotates the box about its centre, or 0."""
    for attribute in element.iterfind("{*}attributes/{*}attribute"):
        if _text(attribute, "name") == "rotation":
            with suppress(MalformedError):  # a user's attribute of that name, such as "left"
                return number(_text(attribute, "value"))
    return 0


def _read_file(source: Source, file: str) -> tuple[str, Annotation] | None:
    """Return the image that a file names and its labels, or None for XML of another kind."""
    annotation = Annotation(file, in_pixels=True)
    try:
        root = fromstring(xml_text(source.read(file)))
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


def mask_files(source: Source) -> set[str]:
    """Return the images in VOC's folders of class and instance masks."""
    return {image for image in source.images if MASK_FOLDERS & set(image.split("/"))}


def listed_images(source: Source, labels: Labels) -> Iterator[tuple[str, Annotation]]:
    """Yield the image of each VOC file, with its boxes. Files without one are lint in `labels`."""
    files, masks = source.with_suffix(".xml"), mask_files(source)
    for named, annotation in filter(None, prefetch(lambda f: _read_file(source, f), files)):
        file = annotation.file
        by_name = source.find_images(named, file, skip=masks)
        by_stem = source.find_images(f"{stem(file)}.xml", file, masks, any_extension=True)
        # If both files were renamed, `filename` may point at another image.
        images = by_name if by_name and (not by_stem or set(by_name) & set(by_stem)) else by_stem
        if image := labels.image_for(named or stem(file), images, file):
            yield image, annotation


def read(source: Source, settings: Settings) -> Labels:
    """Read every XML file whose root is `annotation`."""
    labels = Labels(task="boxes", not_images=mask_files(source))
    for image, annotation in listed_images(source, labels):
        labels.attach(image, annotation)
    return labels
