"""YOLO text labels, in the Ultralytics layout (`labels/` for `images/`) or Darknet's (beside)."""

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

import yaml

from labelmend.errors import InputError
from labelmend.formats.source import (
    Annotation,
    Labels,
    MalformedError,
    RawBox,
    Source,
    number,
    stem,
    suffix,
)
from labelmend.parallel import prefetch
from labelmend.settings import ExtraColumns, Settings

NAME_FILES = ("classes.txt", "_classes.txt", "_darknet.labels")
MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Config:
    names: tuple[tuple[int, str], ...] = ()
    keypoints: bool = False


def parse_row(line: str, extra: ExtraColumns) -> tuple[int, tuple[float, ...]]:
    """The class index and the corners of a box row, or of the hull of a polygon row."""
    cells = line.split()
    if len(cells) < 5:
        raise MalformedError(f"expected 5 values with spaces between them, found {len(cells)}")
    index, *values = map(number, cells)
    if not index.is_integer() or not 0 <= index < MAX_CLASSES:
        raise MalformedError(f"{cells[0]} is not a class index")
    if len(values) == 4 or extra == "keypoints" or (extra == "confidence" and len(values) == 5):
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


def parse_yaml(text: str) -> Config | None:
    """Only `names` and `kpt_shape` are used: images are found where they lie."""
    document = yaml.load(text, yaml.BaseLoader)  # all scalars stay text, so `no` is a class name
    if not isinstance(document, dict):
        return None
    document = {key.strip().lower(): value for key, value in document.items()}
    if not isinstance(names := document.get("names"), list | dict):
        return None
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
        raise MalformedError("names must be a list of names, or a map from index to name")
    indexed = sorted((int(index), name.strip()) for index, name in pairs)
    return Config(tuple(indexed), "kpt_shape" in document)


def _read_config(source: Source, name: str) -> Config | None:
    try:
        text = source.text(name)
        if suffix(name) in (".yaml", ".yml"):
            return parse_yaml(text)
    except (MalformedError, yaml.YAMLError, RecursionError) as error:
        if suffix(name) in (".yaml", ".yml") and not stem(name).lower().startswith("data"):
            return None
        raise InputError(f"cannot read class names from {name}: {error}") from error
    return Config(tuple(enumerate(line.strip() for line in text.strip().splitlines())))


def _is_name_file(name: str) -> bool:
    return PurePosixPath(name).name.lower() in NAME_FILES or suffix(name) == ".names"


def _configs(source: Source) -> dict[PurePosixPath, Config]:
    """Class names by the folder that states them. A YAML file outranks a list beside it."""
    found: dict[PurePosixPath, Config] = {}
    for files in (filter(_is_name_file, source.sizes), source.with_suffix(".yaml", ".yml")):
        first: dict[PurePosixPath, str] = {}
        for name in files:
            folder = PurePosixPath(name).parent
            if not (config := _read_config(source, name)):
                continue
            if first.setdefault(folder, name) != name and found[folder].names != config.names:
                raise InputError(f"{first[folder]} and {name} name different classes; keep one")
            found[folder] = config
    return found


def _config_for(file: str, configs: dict[PurePosixPath, Config]) -> Config:
    """The names stated nearest above a label file, or else the only ones in the dataset."""
    above = [configs[folder] for folder in PurePosixPath(file).parents if folder in configs]
    if not above and len(set(configs.values())) > 1:
        raise InputError(f"several files name different classes, and none lies above {file}")
    return next(iter(above or configs.values()), Config())


def _label_paths(image: str) -> list[str]:
    """Where an image's label file may lie, likeliest first, in lower case."""
    *folders, file = PurePosixPath(image.lower()).with_suffix(".txt").parts
    swapped = [
        [*folders[:i], "labels", *folders[i + 1 :]]
        for i in reversed(range(len(folders)))
        if folders[i] in ("images", "jpegimages")
    ]
    return ["/".join([*parts, file]) for parts in (*swapped, folders, ["labels", *folders])]


def _pair(source: Source, texts: list[str]) -> dict[str, str]:
    """The label file of each image that has one. Letter case only settles ties."""
    by_path: dict[str, list[str]] = {}
    for text in texts:
        by_path.setdefault(text.lower(), []).append(text)
    pairs = {}
    for image in source.images:
        if found := [text for path in _label_paths(image) for text in by_path.get(path, [])]:
            pairs[image] = min(found, key=lambda text: stem(text) != stem(image))
    return pairs


def _annotation(source: Source, file: str, config: Config, extra: ExtraColumns) -> Annotation:
    annotation, names = Annotation(file, in_pixels=False), dict(config.names)
    extra = "keypoints" if config.keypoints and extra == "auto" else extra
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
            annotation.boxes.append(RawBox(name, xyxy, where))
        else:
            hint = "; do the ids start at 1 instead of 0?" if index == len(names) else ""
            annotation.faults.append(("unknown_class", where, f"class {index} has no name{hint}"))
    return annotation


def _looks_like_labels(source: Source, file: str) -> bool:
    """Tells a label file from a read-me or a list of images."""
    try:
        parse_row(source.text(file).strip().partition("\n")[0], "keypoints")
    except MalformedError:
        return "labels" in PurePosixPath(file).parts and not source.sizes[file]
    return True


def read(source: Source, settings: Settings) -> Labels:
    texts = [name for name in source.with_suffix(".txt") if not _is_name_file(name)]
    pairs, labels = _pair(source, texts), Labels()
    uses = Counter(pairs.values())
    for file in texts:
        if not uses[file] and _looks_like_labels(source, file):
            labels.image_for(stem(file), [], file)
    if not pairs:
        return labels
    configs = _configs(source)

    def annotate(file: str) -> Annotation:
        return _annotation(source, file, _config_for(file, configs), settings.extra_columns)

    labels.annotations = dict(zip(pairs, prefetch(annotate, pairs.values()), strict=True))
    labels.classes = [name for config in configs.values() for _, name in config.names if name]
    for image, file in pairs.items():
        if uses[file] > 1:
            detail = f"{uses[file]} images of one name share this label file"
            labels.report("conflicting_labels", file, detail, image=image)
    return labels
