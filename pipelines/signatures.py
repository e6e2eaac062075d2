"""Give KFP the signatures that it needs, without spelling out each parameter in each pipeline."""

import inspect
from collections.abc import Callable
from typing import Any, get_origin

from kfp import dsl

from labelmend.cluster.parameters import RunParameters


def pipeline(schema: type[RunParameters]) -> Callable[[Callable[..., str]], Any]:
    """Return a decorator that makes a pipeline with the parameters of `schema`.

    The decorated function takes them as keywords, adds the tasks, and returns the run's output.
    """
    fields = {name: schema.model_fields[name] for name in schema.names_in_order()}
    # KFP takes a bare `dict` or `list`, without the types of its items.
    types = {
        name: get_origin(field.annotation) or field.annotation for name, field in fields.items()
    }
    defaults = {name: field.default for name, field in fields.items() if not field.is_required()}

    def decorate(add_tasks: Callable[..., str]) -> Any:
        function = with_signature(add_tasks, types, defaults, returns=str)
        # KFP takes the help texts of its form from the docstring.
        help_lines = (f"    {name}: {field.description}" for name, field in fields.items())
        function.__doc__ = "\n".join([str(add_tasks.__doc__), "", "Args:", *help_lines])
        return dsl.pipeline(function, name=f"labelmend-{schema.verb}")

    return decorate


def with_signature(
    function: Callable[..., Any], types: dict[str, Any], defaults: dict[str, Any], returns: Any
) -> Any:
    """Wrap a function of keywords in one that KFP can inspect, and calls by position.

    Args:
        function: What the wrapper calls.
        types: The annotation of each parameter, in their order.
        defaults: The defaults of the parameters that have one.
        returns: The annotation of the result.
    """

    def wrapper(*values: Any) -> Any:
        return function(**dict(zip(types, values, strict=True)))

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=defaults.get(name, inspect.Parameter.empty),
            annotation=annotation,
        )
        for name, annotation in types.items()
    ]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters, return_annotation=returns)
    wrapper.__name__ = function.__name__
    return wrapper
