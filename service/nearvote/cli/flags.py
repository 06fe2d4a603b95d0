"""Command-line flags, made from the pydantic models in which options are declared."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import starmap
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from nearvote.fields import Completer, validated

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.", rich_help_panel="Output")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The model directory.", show_default=False)]
TableFile = Annotated[
    str,
    typer.Argument(
        metavar="TABLE", help="A file such as CSV, Parquet or xlsx, or - for standard input.", show_default=False
    ),
]
Version = Annotated[str | None, typer.Option(help="A version such as v3, instead of the current one.")]

_METAVARS: dict[Any, str | None] = {bool: None, int: "N", float: "X", Path: "PATH"}
_GROUP_ORDER = {"Start here": -1, "Reading the file": 1, "Cluster": 1}
"""The other groups come between these, in the order of their options."""


def with_options(
    kind: type[BaseModel], complete: Completer = dict
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `options` parameter with a flag for each field of `kind`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**values: Any) -> None:
            # Only the flags given are passed on, so defaults and environment variables stay the model's business.
            given = {name: value for name in kind.model_fields if (value := values.pop(name)) not in (None, [])}
            command(options=validated(kind, complete(given)), **values)

        fields = sorted(kind.model_fields.items(), key=lambda pair: _place_in_help(pair[1]))
        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *starmap(_flag, fields))]
        parameters.sort(key=lambda parameter: parameter.annotation is Json)
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _place_in_help(field: FieldInfo) -> tuple[int, bool]:
    return _GROUP_ORDER.get(_declared(field, "group"), 0), not field.is_required()


def _declared(field: FieldInfo, key: str) -> str:
    return field.json_schema_extra[key]  # type: ignore[index, return-value]


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kind, flag, text = _plain_type(field.annotation), "--" + name.replace("_", "-"), field.description
    metavar = "|".join(get_args(kind)) if get_origin(kind) is Literal else _METAVARS.get(kind, "TEXT")
    if kind is bool and field.default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    if field.is_required():
        text = f"{text} Required."
    elif kind is not bool and field.default not in (None, (), ""):
        text = f"{text} Default: {field.default}."
    metavar, group = _declared(field, "takes") or metavar, _declared(field, "group")
    option = typer.Option(flag, help=text, metavar=metavar, rich_help_panel=group, show_default=False)
    parsed = kind if kind in (bool, list[str]) else str  # pydantic converts the rest, and words the errors
    annotation = Annotated[parsed | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _plain_type(annotation: Any) -> Any:
    """The type that a flag has, of those that the option takes in Python."""
    if get_origin(annotation) is Annotated:
        return _plain_type(get_args(annotation)[0])
    is_union = get_origin(annotation) in (Union, UnionType)
    members = [member for member in get_args(annotation) if member is not NoneType] if is_union else [annotation]
    if any(get_origin(member) in (Sequence, Iterable) for member in members):
        return list[str]
    if Path in members or Any in members:
        return Path
    return _plain_type(members[0]) if is_union else annotation
