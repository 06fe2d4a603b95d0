"""What a route is: its paths, what answers it, and the types of its bodies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from nearvote.serving.exchange import Query
from nearvote.serving.http.exchange import HttpExchange


class Error(msgspec.Struct, omit_defaults=True):
    """`status` is gRPC's name for it. `row` and `feature` are there if one row is the cause."""

    error: str
    status: str
    row: int | None = None
    feature: str | None = None


class Get(NamedTuple):
    paths: tuple[str, ...]
    name: str
    """What the log and the metrics call it: the name of the gRPC method that does the same."""
    summary: str
    respond: Callable[[HttpExchange], object]
    response_type: Any = dict
    is_health: bool = False


class Post(NamedTuple):
    paths: tuple[str, ...]
    name: str
    summary: str
    decode: Callable[[HttpExchange], Query]
    request_type: Any
    response_type: Any = dict
    content_types: tuple[str, ...] = ("application/json",)


Route = Get | Post
