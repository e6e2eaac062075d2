"""Read YOLO text labels.

Ultralytics keeps them in `labels/` for the images in `images/`, and Darknet beside each image.
"""

from collections import Counter
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal

from labelmend.core.options import ExtraColumns
from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.object_shapes import RawShape, finite_rows, visible_keypoints
from labelmend.data.formats.parsing import MalformedError, number
from labelmend.data.formats.source import Source, name_key, stem
from labelmend.data.formats.yolo.config import Config, config_for, is_name_file, read_configs

MAX_CLASSES = 100_000
SAMPLED_FILES = 50
"""About this many label files are read to tell what most rows hold."""
Extra = ExtraColumns | Literal["track"]
"""What follows a box. `track` is an id, which may come after a confidence."""


def parse_row(line: str, extra: Extra) -> tuple[int, tuple[float, ...]]:
    """Return a row's class index, and the corners of its box or of the box around its polygon.

    Raises:
        MalformedError: The row is neither a box nor a polygon.
    """
    cells = line.split()
    if len(cells) < 5:
        raise MalformedError(f"expected 5 values with spaces between them, found {len(cells)}")
    index, *values = map(number, cells)
    if not index.is_integer() or not 0 <= index < MAX_CLASSES:
        raise MalformedError(f"{cells[0]} is not a class index")
    longest_box = {"keypoints": len(values), "track": 6, "confidence": 5}.get(extra, 4)
    if len(values) <= longest_box:
        x, y, width, height = values[:4]
        return int(index), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if extra == "confidence":
        values.pop()
    if len(values) % 2:
        raise MalformedError(
            f"{len(cells)} values are neither a box nor a polygon; if the last are a confidence"
            " or keypoints, say so with --extra-columns"
        )
    xs, ys = values[::2], values[1::2]
    return int(index), (min(xs), min(ys), max(xs), max(ys))


def _shape_in(line: str, extra: Extra, config: Config) -> RawShape | None:
    """Return the polygon or the keypoints of a row that `parse_row` has read, if it has any."""
    values = line.split()[1 : -1 if extra == "confidence" else None]
    if len(values) < (7 if extra == "track" else 6):
        return None
    if extra != "keypoints":
        return RawShape([finite_rows(values, 2)])
    points = values[4:]
    columns = 3 if config.has_visibility and len(points) % 3 == 0 else 2
    return None if len(points) % columns else RawShape(keypoints=visible_keypoints(points, columns))


def has_track_ids(source: Source, files: list[str]) -> bool:
    """Return whether most rows are boxes that end in an id, as Ultralytics' trackers save them.

    A box with a confidence and an id is as long as a triangle, whose values are at most 1.
    """
    rows: list[list[str]] = []
    for file in files[:: 1 + len(files) // SAMPLED_FILES]:
        with suppress(MalformedError):
            rows += filter(None, map(str.split, source.text(file).splitlines()))
    with_id = [row for row in rows if len(row) in (6, 7) and row[-1].isdecimal()]
    is_certain = any(len(row) == 6 or row[-1] not in ("0", "1") for row in with_id)
    return is_certain and 2 * len(with_id) > len(rows)


def label_paths(image: str) -> list[str]:
    """Return the paths at which an image's label file may lie, likeliest first."""
    *folders, file = PurePosixPath(image).with_suffix(".txt").parts
    swapped = [
        [*folders[:i], "labels", *folders[i + 1 :]]
        for i in reversed(range(len(folders)))
        if folders[i].lower() in ("images", "jpegimages")
    ]
    return ["/".join([*parts, file]) for parts in (*swapped, folders, ["labels", *folders])]


def _pair_with_images(source: Source, texts: list[str]) -> dict[str, str]:
    """Return the label file of each image that has one. Letter case only settles ties."""
    by_path: dict[str, list[str]] = {}
    for text in texts:
        by_path.setdefault(name_key(text), []).append(text)
    pairs = {}
    for image in source.images:
        matches = [text for path in label_paths(image) for text in by_path.get(name_key(path), [])]
        if matches:
            pairs[image] = min(matches, key=lambda text: stem(text) != stem(image))
    return pairs


def _read_file(source: Source, file: str, config: Config, extra: Extra) -> Annotation:
    annotation, names = Annotation(file, in_pixels=False), dict(config.names)
    extra = "keypoints" if config.keypoints and extra in ("auto", "track") else extra
    try:
        lines = source.text(file).splitlines()
    except MalformedError as error:
        annotation.faults.append(("malformed_label", "", str(error)))
        return annotation
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"line {line_number}"
        try:
            index, xyxy = parse_row(line, extra)
        except MalformedError as error:
            annotation.faults.append(("malformed_label", where, str(error)))
            continue
        if name := names.get(index) if names else str(index):
            annotation.boxes.append(RawBox(name, xyxy, where, shape=_shape_in(line, extra, config)))
        else:
            hint = "; do the ids start at 1 instead of 0?" if index == len(names) else ""
            annotation.faults.append(("unknown_class", where, f"class {index} has no name{hint}"))
    return annotation


def _looks_like_labels(source: Source, file: str) -> bool:
    """Return whether a text file holds labels, as opposed to a read-me or a list of images."""
    try:
        parse_row(source.text(file).strip().partition("\n")[0], "keypoints")
    except MalformedError:
        return "labels" in PurePosixPath(file).parts and not source.sizes[file]
    return True


def read(source: Source, settings: Settings) -> Labels:
    """Read each image's label file, and report the label files that have no image."""
    texts = [name for name in source.with_suffix(".txt") if not is_name_file(name)]
    pairs, labels = _pair_with_images(source, texts), Labels()
    images_per_file = Counter(pairs.values())
    for file in texts:
        if not images_per_file[file] and _looks_like_labels(source, file):
            labels.image_for(stem(file), [], file)
    if not pairs:
        return labels
    configs = read_configs(source)
    extra: Extra = settings.extra_columns
    if extra == "auto" and has_track_ids(source, list(pairs.values())):
        extra = "track"

    def annotate(file: str) -> Annotation:
        return _read_file(source, file, config_for(file, configs), extra)

    labels.annotations = dict(zip(pairs, prefetch(annotate, pairs.values()), strict=True))
    labels.classes = [name for config in configs.values() for _, name in config.names if name]
    ids = dict(config_for(next(iter(pairs.values())), configs).names)
    unnamed = {box.name: box.name for a in labels.annotations.values() for box in a.boxes}
    labels.class_names_by_id[""] = {str(index): name for index, name in ids.items()} or unnamed
    for image, file in pairs.items():
        if images_per_file[file] > 1:
            detail = f"{images_per_file[file]} images of one name share this label file"
            labels.report("conflicting_labels", file, detail, image=image)
    return labels
