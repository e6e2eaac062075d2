"""Turn the declared options of a verb into parameters that Typer understands."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic.fields import FieldInfo
from typer import Option

from labelmend.core.options import OPTIONS_BY_VERB, flag_of
from labelmend.core.settings import Settings
from labelmend.data.formats.registry import FORMAT_CHOICES

Command = Callable[..., None]
TYPED_AS: dict[str, Any] = {"format": Literal[FORMAT_CHOICES], "tune_blocks": str}
"""Options that the command line parses as another type than they are stored as."""


def described(name: str) -> Any:
    """Return a Typer option with the help text of one setting."""
    return Option(help=Settings.model_fields[name].description)


def with_options(verb: str) -> Callable[[Command], Command]:
    """Return a decorator that shows Typer the verb's options in place of `**options`."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        parameters += [_parameter(*item) for item in OPTIONS_BY_VERB[verb].model_fields.items()]
        command.__dict__["__signature__"] = signature.replace(parameters=parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return extend


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    flag = Option(flag_of(name), help=field.description)
    annotation = Annotated[TYPED_AS.get(name, field.annotation), flag]  # type: ignore[valid-type]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=field.default, annotation=annotation)
