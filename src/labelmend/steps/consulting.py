"""Choose the pretrained models that a run asks for a second opinion."""

from labelmend.core.errors import InputError
from labelmend.core.opinions import SecondOpinions
from labelmend.data.class_names import class_words, parse_descriptions
from labelmend.steps.run import Run
from labelmend.storage.stores import read_file


def choose_opinions(run: Run) -> SecondOpinions:
    """Try each model on a few labelled images, and return those that proved worth asking.

    Raises:
        InputError: `--descriptions` cannot be used, or `mend` has neither labels nor a model that
            could start from the names of the classes.
        LabelmendError: A model cannot be downloaded.
    """
    settings, dataset, descriptions = run.settings, run.dataset, {}
    if file := settings.descriptions:
        descriptions = parse_descriptions(read_file(file, settings.endpoint), file)
    words, opinions = class_words(dataset, descriptions), SecondOpinions()
    if settings.effort != "quick" and dataset.classes:
        opinions = run.task.choose_opinions(words, run.features)
    if settings.verb == "mend" and not dataset.has_labels:
        _require_start_from_names(run, words, opinions)
    if titles := opinions.titles():
        dataset.notes.append(f"Second opinions: {' and '.join(titles)}.")
    return opinions


def _require_start_from_names(run: Run, words: tuple[str, ...], opinions: SecondOpinions) -> None:
    problem = f"the images in {run.data.address} have no labels"
    if "" in words:
        name = run.dataset.classes[words.index("")]
        raise InputError(
            f"{problem}, and the name of the class {name} is no word;"
            " say what it is with --descriptions"
        )
    if not opinions.titles():
        raise InputError(
            f"{problem}, and a start from the names of the classes does not work with"
            " --effort quick, --method, --tune-blocks, --detector or --predictions"
        )
