"""Make the task that fits a dataset, and the predictor that fits a saved model."""

from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.models.saved import ModelCard
from labelmend.tasks import load_part
from labelmend.tasks.protocol import Predictor, Task


def task_for(dataset: Dataset, settings: Settings) -> Task:
    """Return what trains on the dataset and scores its labels."""
    task: Task = load_part(dataset.task, "task")(dataset, settings)
    return task


def predictor_for(card: ModelCard) -> Predictor:
    """Return the function that runs a saved model on images."""
    predictor: Predictor = load_part(card.task, "predictor")(card)
    return predictor
