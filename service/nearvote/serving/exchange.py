"""What the server's core needs of a transport. `grpc/transport.py` and `http/exchange.py` provide it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.details import Details
from nearvote_client.results import Prediction
from nearvote_client.rows import Rows


class Failure(NamedTuple):
    status: str
    """A canonical status, such as "INVALID_ARGUMENT"."""
    message: str
    """What the caller may be told."""
    error: Exception | None = None


class Call(Protocol):
    """One call of one method. A streaming call has many exchanges."""

    identity: str
    """The name of the caller's token or certificate."""
    request_id: str
    """Once it is set, the transport returns it to the caller."""

    @property
    def method_name(self) -> str: ...

    @property
    def is_health(self) -> bool: ...

    @property
    def peer(self) -> str:
        """The address of its connection. Whatever is shared fairly is shared among these."""

    @property
    def certificate_name(self) -> str | None:
        """The name in the caller's certificate, which is empty if it showed none. None if the call came without TLS."""

    @property
    def is_wanted(self) -> bool:
        """False once the deadline has passed, or the caller of a held call has gone. Any thread may ask."""

    def header(self, name: str) -> str: ...

    def hold(self) -> None:
        """Read no further request until `release`, and notice if the caller goes away."""

    def release(self) -> None: ...

    def wake(self) -> None:
        """From any thread, make the loop stop waiting for the network."""

    def abort(self) -> None:
        """From any thread, drop the call and all that it holds."""


class Exchange(Protocol):
    """One request and its reply. It gets exactly one `reply` or `fail`."""

    size: int
    """The bytes of the request."""
    started: float
    """When it arrived, by `time.perf_counter`."""
    reserved: int
    """The bytes that the `Budget` counts for it. The transport releases them once the reply has left."""
    waiting_since: float | None
    """When it began to wait for the caller to send or to read, by `time.monotonic`. None while the server is at it."""

    @property
    def call(self) -> Call: ...

    def reply(self, response: bytes) -> None: ...

    def fail(self, failure: Failure) -> None: ...


@dataclass(slots=True, eq=False)
class Query(ABC):
    """A decoded request for predictions. Each protocol has a subclass, which knows the form of its response."""

    loaded: LoadedVersion
    rows: Rows
    details: Details
    flag_missing: bool
    first_row: int
    """The number that an error gives to the first of the rows."""

    @property
    def response_bytes(self) -> int:
        """The most that the response can take."""
        return len(self.rows.values) * self.loaded.bytes_for(self.details)

    @abstractmethod
    def encode(self, prediction: Prediction) -> bytes:
        """The response."""
