"""The files that `select` writes."""

from collections import Counter
from typing import Self

from labelmend.active.outcome import ColumnOutcome, Outcome, Pick
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.data.images import Pictures
from labelmend.data.mask_files import pixels_of, unpacked
from labelmend.report import tables
from labelmend.report.base_summary import BaseSummary
from labelmend.report.layers import tinted
from labelmend.report.page import MAX_LINT, TILE, templates, thumbnail
from labelmend.review import queue
from labelmend.storage.base import Store
from labelmend.storage.output import PROPOSED
from labelmend.tasks.labels import labels_for

MAX_TILES = 400
LEAST_CONFIDENCE = 0.3
"""Of a box that is worth starting from."""


class SelectionSummary(BaseSummary):
    task: str
    format: str
    round: int
    images: int
    labelled_images: int
    to_label: int
    waiting: int
    lint: int
    has_model: bool
    columns: list[ColumnOutcome]
    """For class labels. Boxes and masks have one without a name."""
    notes: list[str]
    settings: Settings
    dataset_digest: str

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset, outcome: Outcome) -> Self:
        now = outcome.record.rounds[-1]
        return cls(
            task=dataset.task,
            format=dataset.format,
            round=len(outcome.record.rounds),
            images=len(dataset.samples),
            labelled_images=now.labelled,
            to_label=len(outcome.picks),
            waiting=len(outcome.waiting),
            lint=len(dataset.lint),
            has_model=outcome.has_model,
            columns=outcome.columns,
            notes=dataset.notes,
            settings=settings,
            dataset_digest=now.dataset_digest,
        )

    def sentences(self) -> list[str]:
        settings = self.settings
        said = [
            f"Round {self.round}: {self.images} images, {self.labelled_images} labelled by people."
            f" To label now: {self.to_label}."
        ]
        if self.to_label < settings.budget:
            said.append("All others are labelled, were asked for, or are near-duplicates of those.")
        if self.waiting:
            said.append(f"Asked for earlier and still unlabelled, in waiting.csv: {self.waiting}.")
        for own in (own for own in self.columns if own.name and own.pool):
            if own.auto_labelled:
                said.append(
                    f"{own.name}: auto-labelled {own.auto_labelled} of {own.pool}, with at most"
                    f" {settings.max_error:.1%} wrong at {settings.bound_confidence:.0%}"
                    " confidence."
                )
            elif settings.max_error:
                said.append(
                    f"{own.name}: nothing can be certified yet. The random sample has {own.sample}"
                    f" labels, and needs at least {max(1, own.more_needed)} more."
                )
            if own.estimated_accuracy is not None:
                said[-1] += f" Estimated accuracy on the pool: {own.estimated_accuracy:.1%}."
        return said + self.notes

    def metrics(self) -> dict[str, float | None]:
        found = self.model_dump(include={"round", "images", "labelled_images", "to_label"})
        for own in (own for own in self.columns if own.name):
            stated = own.model_dump(include={"auto_labelled", "estimated_accuracy"})
            found |= {f"{own.name}_{name}": value for name, value in stated.items()}
        return found

    def addresses(self) -> dict[str, str]:
        files = {
            "To label": "to_label.csv",
            "Model": "model" * self.has_model,
            "Report": "report.html",
        }
        return {name: f"{self.settings.out.rstrip('/')}/{f}" for name, f in files.items() if f}


def selection_files(
    summary: SelectionSummary, dataset: Dataset, outcome: Outcome, pictures: Pictures, cache: Store
) -> dict[str, bytes]:
    def listed(picks: list[Pick]) -> str:
        return tables.picks_csv((pick.image, pick.reason) for pick in picks)

    for image, answer in outcome.proposals.items():
        outcome.proposals[image] = answer.without_boxes_below(LEAST_CONFIDENCE)
    texts = {
        "to_label.csv": listed(outcome.picks),
        "waiting.csv": listed(outcome.waiting),
        "auto_labels.csv": tables.cells_csv(dataset.columns, outcome.auto_labels),
        "findings.csv": tables.findings_csv(dataset, dataset.lint),
        "report.html": _page(summary, dataset, outcome, pictures, cache),
        queue.FILE: queue.Proposals(
            answers=outcome.proposals,
            cells=outcome.guesses,
            heads=dataset.heads,
            classes=dataset.classes,
        ).model_dump_json(),
    }
    files = {name: text.encode() for name, text in texts.items()}
    if outcome.proposals:
        chosen = [sample for sample in dataset.samples if sample.image in outcome.proposals]
        proposed = labels_for(dataset.model_copy(update={"samples": chosen})).prediction_files(
            outcome.proposals
        )
        files |= {PROPOSED + name: content for name, content in proposed.items()}
    return files


def _page(
    summary: SelectionSummary, dataset: Dataset, outcome: Outcome, pictures: Pictures, cache: Store
) -> str:
    samples = {sample.image: sample for sample in dataset.samples}

    def tile(sample: Sample) -> dict[str, object]:
        answer = outcome.proposals.get(sample.image)
        return {
            "sample": sample,
            "jpeg": thumbnail(sample, pictures, cache, TILE),
            "boxes": [one for one in answer.found if one.xyxy][:100] if answer else [],
            "mask": tinted(pixels_of(unpacked(answer.mask))) if answer and answer.mask else "",
        }

    groups: dict[str, list[str]] = {}
    for pick in outcome.picks:
        groups.setdefault(f"To label: {pick.reason}", []).append(pick.image)
    groups |= {"Borderline": outcome.borderline, "Outliers": outcome.outliers}
    galleries = [
        (title, len(own), list(prefetch(tile, [samples[i] for i in own[: MAX_TILES // 2]])))
        for title, own in groups.items()
    ]
    balance = Counter(dataset.classes[k] for sample in dataset.samples for k in sample.taught)
    return (
        templates()
        .get_template("select.html")
        .render(
            summary=summary,
            rounds=outcome.record.rounds,
            galleries=galleries,
            balance=balance.most_common(MAX_TILES),
            lint=dataset.lint[:MAX_LINT],
        )
    )
