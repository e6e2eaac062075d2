"""What the server sends: the page, each item to review, and its image."""

import getpass
import io
from contextlib import suppress

from labelmend.core.dataset import Finding, Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data import mask_files
from labelmend.data.images import ImageLoader, room_for
from labelmend.data.labels_only import plain_size
from labelmend.data.mask_edits import region_fixes
from labelmend.report.front_end import script, templates
from labelmend.report.items import Json, item_of, page_config
from labelmend.report.layers import layers_of
from labelmend.review.decisions import FindingSnapshot
from labelmend.review.label_state import LabelState, changes_to
from labelmend.review.ordering import Pick
from labelmend.review.session import Session

LAYER_SIDE = 4096
"""Masks are sent at their own size, up to this many pixels a side."""


def page(session: Session, command: str) -> str:
    """Return the review's page. `command` is the one that applies its decisions."""
    summary, login = session.results.summary, ""
    with suppress(OSError):
        login = getpass.getuser()
    too_weak = [f"The model is too weak to judge this dataset. {summary.too_weak}"]
    return (
        templates()
        .get_template("app.html")
        .render(
            config=page_config(
                session.dataset, summary.dataset_digest, session.listed_classes, login
            ),
            warnings=(too_weak if summary.too_weak else []) + summary.patterns,
            filter_kinds=session.rows_by_kind,
            filter_classes=session.rows_by_label,
            images=len(session.entries),
            has_checks=session.order.population > 0,
            command=command,
            script=script("app.js"),
        )
    )


def item(session: Session, pick: Pick) -> Json:
    """Return all that the page needs to show one image."""
    dataset, sample, cache = session.dataset, session.sample(pick.row), session.cache
    findings = [
        finding
        for finding in (*session.findings_of(pick.row), *_predicted_labels(session, sample))
        if finding.kind != "background" and all(map(cache.exists, finding.layers))
    ]
    layers = layers_of(sample, findings, dataset, session.data, cache, LAYER_SIDE)
    snapshots = (FindingSnapshot.of(finding, sample, dataset.classes) for finding in findings)
    fields = item_of(sample, findings, dataset) | {
        "row": pick.row,
        "rank": pick.row + 1,
        "reason": session.entries[pick.row].reason,
        "proposals": [snapshot.model_dump(exclude_defaults=True) for snapshot in snapshots],
        "url": f"images/{pick.row}",
        "details": [],
        "layers": {caption: f"data:image/png;base64,{png}" for caption, png in layers.items()},
        "decisions": [
            decision.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
            for decision in session.decisions_about(pick.row)
        ],
    }
    return fields | ({"spot_check": pick.spot_check.model_dump()} if pick.spot_check else {})


def _predicted_labels(session: Session, sample: Sample) -> list[Finding]:
    """Return what `select` proposes for an image, as fixes that can be accepted one by one."""
    dataset, proposals = session.dataset, session.proposals
    separators = {head.column: head.separator for head in dataset.heads}
    cells = {
        column: cell.split(separators[column]) if separators[column] else [cell]
        for column, cell in proposals.cells.get(sample.image, {}).items()
        if cell and column in separators and column not in LabelState.of(sample, dataset).cells
    }
    findings = changes_to(LabelState(cells=cells), sample, dataset) if cells else []
    prediction = proposals.answers.get(sample.image)
    if prediction and prediction.mask and dataset.mask_encoding:
        given = mask_files.load(session.data, dataset.mask_encoding, sample)
        predicted = mask_files.pixels_of(mask_files.from_base64(prediction.mask))
        findings += region_fixes(sample, given, predicted, dataset.classes)
    for finding in findings:  # `select` keeps no probability for these
        finding.detail, finding.certainty = f"looks like {finding.proposed_label}", 0
    boxes = [
        Finding(
            image=sample.image,
            kind="pseudo_label",
            certainty=box.confidence,
            proposed_label=box.label,
            proposed_xyxy=box.xyxy,
            detail=f"a {box.label}",
        )
        for box in (prediction.labels if prediction else ())
        if box.xyxy
    ]
    return [finding.model_copy(update={"kind": "pseudo_label"}) for finding in findings] + boxes


def image(session: Session, row: int) -> tuple[bytes, str]:
    """Return an image at its full size and its media type, in a form that browsers show upright.

    Raises:
        LabelmendError: The file has changed since the review began.
    """
    sample = session.sample(row)
    content = session.data.read(sample.image)
    if digest(content) != sample.digest:
        raise LabelmendError(f"{sample.image} has changed since the review began")
    if plain_size(content):
        return content, "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
    with room_for(sample):
        decoded = ImageLoader(session.data, session.dataset.deep_white).load(sample)
        decoded.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue(), "image/png"
