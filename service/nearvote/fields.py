"""How an option is declared, and how a mistake in one is worded."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nearvote_client.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)
Completer = Callable[[dict[str, Any]], dict[str, Any]]
"""Adds to the options that were given those that they refer to, such as the ones in a file."""


def option(group: str, description: str, takes: str = "", **rules: Any) -> Any:
    """Declare an option; `group` is its heading in `--help`, and `takes` what that shows for its value."""
    return Field(description=description, json_schema_extra={"group": group, "takes": takes}, **rules)


def validated(kind: type[M], values: dict[str, Any], in_python: bool = False) -> M:
    """Build options, turning pydantic's report into one sentence about the first mistake."""
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InvalidInputError(reason) from None
        name = str(first["loc"][0])
        flag = name if in_python else "--" + name.replace("_", "-")
        if first["type"] in ("missing", "extra_forbidden"):
            raise InvalidInputError(
                f"{flag} is {'required' if first['type'] == 'missing' else 'not an option'}"
            ) from None
        raise InvalidInputError(f"{flag}: {reason[0].lower()}{reason[1:]}, got {first['input']!r:.60}") from None
