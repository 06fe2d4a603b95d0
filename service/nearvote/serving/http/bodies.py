"""JSON bodies into typed requests. Nothing in one is taken on trust."""

from typing import TypeVar

import msgspec
import numpy as np

from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.errors import InvalidInputError, TooLargeError

Body = TypeVar("Body")

Cell = int | float | str | bool | None
"""A whole number stays one, so that a long code keeps its digits."""

MOST_CELLS = 2**22
"""A cell can take two bytes of JSON and thirty of memory, so the size of a body alone does not bound that."""


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise TooLargeError(f"a message may hold {MOST_CELLS:,} cells, and this one has more; split it")


def decoded(body: bytes, decoder: "msgspec.json.Decoder[Body]", loaded: LoadedVersion) -> Body:
    if len(body) > 2 * loaded.max_rows:
        per_row = 2 + loaded.model.encoder.schema.vector_count
        if _count(body, "[") + _count(body, "{") > per_row * (loaded.max_rows + len(loaded.manifest.columns)):
            raise TooLargeError(f"a message may hold {loaded.max_rows:,} rows, and this one has more; split it")
        check_cells(_count(body, ","))
    return parsed(body, decoder)


def parsed(body: bytes, decoder: "msgspec.json.Decoder[Body]") -> Body:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"the request does not have the form of /openapi.json: {error!s:.200}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInputError(f"the request is not JSON, or is nested too deeply: {error!s:.200}") from None


def _count(body: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord(character)))
