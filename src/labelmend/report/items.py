"""What the review's front end is told about a dataset and its images. See `scripts/types.d.ts`."""

import shlex
from collections.abc import Sequence
from typing import Any

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.options import ReadingOptions, flag_of
from labelmend.core.settings import Settings
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.report.front_end import KIND_TITLES
from labelmend.report.layers import class_colour
from labelmend.report.shapes import shape_of
from labelmend.review.decisions import FORMAT_VERSION, short_digest
from labelmend.review.label_state import LabelState
from labelmend.tasks.labels import labels_for

Json = dict[str, Any]


def page_config(
    dataset: Dataset, dataset_digest: str, more_classes: Sequence[str] = (), reviewer: str = ""
) -> Json:
    """Return what holds for all images. `more_classes` are offered although no label has them."""
    columns = labels_for(dataset).label_columns()
    pending = {(c, name) for sample in dataset.samples for c, name in sample.pending_cells.items()}

    def choices(column: str, known: list[str]) -> list[str]:
        names = [*known, *(name for of_column, name in pending if of_column == column)]
        return list(dict.fromkeys([*names, *(more_classes if len(columns) == 1 else ())]))

    has_masks = dataset.task == "masks"
    is_outlined = [box.is_outlined for sample in dataset.samples for box in sample.objects]
    return {
        "task": dataset.task,
        "classes": [] if columns else dataset.classes,
        "columns": [
            {"name": c.name, "choices": choices(c.name, c.choices), "several": c.allows_several}
            for c in columns
        ],
        "heads": {
            h.name: h.model_dump(include={"column", "tag", "nothing"}) for h in dataset.heads
        },
        "colours": {n: f"rgb{class_colour(i)}" for i, n in enumerate(dataset.classes) if has_masks},
        "draws_outlines": 2 * sum(is_outlined) > len(is_outlined),
        "kind_titles": KIND_TITLES,
        "new_label_kinds": NEW_LABEL_KINDS,
        "format_version": FORMAT_VERSION,
        "dataset_digest": dataset_digest,
        "reviewer": reviewer,
    }


def item_of(sample: Sample, findings: list[Finding], dataset: Dataset) -> Json:
    """Return the fields of an item that do not depend on the page that shows it."""
    classes = dataset.classes
    # A completed mask may hold any class.
    in_mask = range(len(classes)) if any(f.layers for f in findings) else sample.class_ids
    has_shapes = any(box.outline or box.keypoints for box in sample.boxes)
    return {
        "image": sample.image,
        "pixels": short_digest(sample),
        "width": sample.width,
        "height": sample.height,
        "labelled": bool(sample.label_file),
        "given": LabelState.of(sample, dataset).model_dump(exclude_defaults=True),
        "shapes": [shape_of(box) for box in sample.objects] if has_shapes else [],
        "ignored": [{"label": classes[b.label], "xyxy": b.xyxy} for b in sample.boxes if b.ignore],
        "mask_classes": [classes[label] for label in in_mask] if dataset.mask_encoding else [],
    }


def apply_command(settings: Settings, decisions: str, data: str = "") -> str:
    """Return the command that applies decisions to a run's dataset, or to its copy at `data`."""
    words = ["labelmend", "apply", data or settings.data, "--decisions", decisions]
    for name, field in ReadingOptions.model_fields.items():
        if (value := getattr(settings, name)) != field.default:
            words += [flag_of(name), value]
    if settings.verb == "mend" and settings.cache != Settings(data="", out="").cache:
        words += ["--cache", settings.cache]  # it holds any completed masks
    return shlex.join([*words, "--out", f"{settings.out.rstrip('/')}-reviewed"])
