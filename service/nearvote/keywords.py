"""Gives a Python call the fields of an options class as its keyword arguments, so that they are declared once.

Editors and type checkers learn the names through `ParamSpec`. Notebooks and `help` learn them from `__signature__`.
"""

import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from pydantic import BaseModel

from nearvote.fields import Completer, validated

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options", bound=BaseModel)
First = TypeVar("First")
Result = TypeVar("Result")


def options_as_keywords(
    options_class: Callable[Keywords, Options], complete: Completer = dict
) -> Callable[[Callable[[First, Options], Result]], Callable[Concatenate[First, Keywords], Result]]:
    """Turns `call(first, options)` into `call(first, *, k=None, ...)`, and adds the options to its docstring."""
    kind = cast(type[Options], options_class)

    def decorate(function: Callable[[First, Options], Result]) -> Callable[Concatenate[First, Keywords], Result]:
        own = inspect.signature(function)
        first = next(iter(own.parameters.values()))

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Result:
            if len(arguments) > 1:
                raise TypeError(f"{function.__name__}() takes only {first.name} by position; give the rest by name")
            given = {name: keywords.pop(name) for name in list(keywords) if name != first.name}
            return function(*arguments, **keywords, options=validated(kind, complete(given), in_python=True))  # type: ignore[call-arg]

        call.__signature__ = own.replace(parameters=[first, *keyword_parameters(kind)])  # type: ignore[attr-defined]
        call.__doc__ = with_options_listed(function.__doc__, kind)
        return call

    return decorate


def keyword_parameters(kind: type[BaseModel]) -> list[inspect.Parameter]:
    """The required ones come first."""
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.is_required() else field.default,
            annotation=field.annotation,
        )
        for name, field in kind.model_fields.items()
    ]
    return sorted(parameters, key=lambda parameter: parameter.default is not inspect.Parameter.empty)


def with_options_listed(docstring: str | None, kind: type[BaseModel]) -> str:
    lines = (f"{each.name}: {kind.model_fields[each.name].description}" for each in keyword_parameters(kind))
    listing = textwrap.indent("\n".join(lines), "    ").replace("Repeatable.", "One or a list.")
    return f"{inspect.cleandoc(docstring or '')}\n\nKeyword Args:\n{listing}\n"
