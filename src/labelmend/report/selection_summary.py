"""The figures of a round of `select`: `summary.json`, and what the Python API returns."""

from typing import Self

from labelmend.active.outcome import ColumnOutcome, Outcome
from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.report.base_summary import BaseSummary


class SelectionSummary(BaseSummary):
    """What one round asked for and auto-labelled."""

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
    """One for each column of class labels. Boxes and masks have a single one without a name."""
    notes: list[str]
    settings: Settings
    dataset_digest: str

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset, outcome: Outcome) -> Self:
        latest = outcome.record.rounds[-1]
        return cls(
            task=dataset.task,
            format=dataset.format,
            round=len(outcome.record.rounds),
            images=len(dataset.samples),
            labelled_images=latest.labelled,
            to_label=len(outcome.picks),
            waiting=len(outcome.waiting),
            lint=len(dataset.lint),
            has_model=outcome.has_model,
            columns=outcome.columns,
            notes=outcome.notes + dataset.notes,
            settings=settings,
            dataset_digest=latest.dataset_digest,
        )

    def sentences(self) -> list[str]:
        """Return what the command line prints, and what heads the report."""
        lines = [
            f"Round {self.round}: {self.images} images, {self.labelled_images} labelled by people."
            f" To label now: {self.to_label}."
        ]
        if self.to_label < self.settings.budget:
            lines.append(
                "Every other image is labelled, held out, asked for already, or a near-duplicate"
                " of such an image."
            )
        if self.waiting:
            lines.append(f"Asked for earlier and still unlabelled, in waiting.csv: {self.waiting}.")
        for column in self.columns:
            if column.name and column.pool and (parts := self._sentences_on(column)):
                lines.append(f"{column.name}: {' '.join(parts)}")
        return lines + self.notes

    def _sentences_on(self, column: ColumnOutcome) -> list[str]:
        settings, parts = self.settings, []
        if column.auto_labelled:
            parts.append(
                f"auto-labelled {column.auto_labelled} of {column.pool}, with at most"
                f" {settings.max_error:.1%} wrong at {settings.bound_confidence:.0%} confidence"
                " over all rounds."
            )
        elif settings.max_error:
            parts.append(
                f"nothing can be certified yet. Labels in the random sample: {column.sample}."
            )
        parts += column.obstacles
        if column.estimated_accuracy is not None:
            parts.append(f"Estimated accuracy on the pool: {column.estimated_accuracy:.1%}.")
        return parts

    def metrics(self) -> dict[str, float | None]:
        """Return the metrics that a run on Kubeflow shows."""
        figures = self.model_dump(include={"round", "images", "labelled_images", "to_label"})
        for column in (column for column in self.columns if column.name):
            values = column.model_dump(include={"auto_labelled", "estimated_accuracy"})
            figures |= {f"{column.name}_{name}": value for name, value in values.items()}
        return figures

    def addresses(self) -> dict[str, str]:
        """Return where the main results are, by their titles."""
        files = {"To label": "to_label.csv", "Model": "model", "Report": "report.html"}
        if not self.has_model:
            del files["Model"]
        return {name: f"{self.settings.out.rstrip('/')}/{file}" for name, file in files.items()}
