"""What the handlers of every gRPC service share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from nearvote.serving.grpc.transport import GrpcExchange
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import InvalidInputError

AnyMessage = TypeVar("AnyMessage", bound=Message)


def request_of(exchange: GrpcExchange, request_type: type[AnyMessage]) -> AnyMessage:
    try:
        return request_type.FromString(exchange.message)
    except DecodeError:
        raise InvalidInputError("the request is not a valid message") from None


@dataclass(frozen=True)
class AtOnce:
    """The handler of a method that needs no search."""

    call_log: CallLog
    request_type: type[Message]
    respond: Callable[[Any], Message]

    def __call__(self, exchange: GrpcExchange) -> None:
        try:
            response = self.respond(request_of(exchange, self.request_type)).SerializeToString()
        except Exception as error:
            self.call_log.failed(exchange, error)
        else:
            self.call_log.succeeded(exchange, response)
