"""The three tasks, by name."""

from collections.abc import Callable

from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.models.saved import Card
from labelmend.tasks.boxes.task import BoxTask, box_finder
from labelmend.tasks.classes.task import ClassTask, class_finder
from labelmend.tasks.masks.task import MaskTask, mask_finder
from labelmend.tasks.protocol import Finder, Task


def task_for(dataset: Dataset, settings: Settings) -> Task:
    kinds: dict[str, Callable[[Dataset, Settings], Task]]
    kinds = {"boxes": BoxTask, "classes": ClassTask, "masks": MaskTask}
    return kinds[dataset.task](dataset, settings)


def finder_for(card: Card) -> Finder:
    return {"boxes": box_finder, "classes": class_finder, "masks": mask_finder}[card.task](card)
