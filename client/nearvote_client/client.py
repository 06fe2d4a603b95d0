"""The blocking and the asyncio client. They differ only in how they wait."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar

import grpc

from nearvote_client import wire
from nearvote_client.connection import Attempt, Connections, Tls
from nearvote_client.details import PLAIN, Details
from nearvote_client.protocol import read_tokens
from nearvote_client.results import ModelInfo, Prediction, concatenate
from nearvote_client.rows import OnMissing, Rows, flags_missing
from nearvote_client.v1 import prediction_pb2 as pb

T = TypeVar("T")


class _BaseClient:
    _api: ModuleType

    def __init__(
        self,
        address: str | Sequence[str] = "localhost:50051",
        *,
        model: str = "",
        timeout: float = 30.0,
        tls: Tls | None = None,
        token: str | None = None,
        token_file: str | Path | None = None,
        allow_cleartext_token: bool = False,
    ) -> None:
        """Prepare to call `address`, or several in turn. Nothing connects until the first call.

        `model` picks one of the server's models, by default its first. `timeout` is the deadline in seconds for
        each message, retries included. Only UNAVAILABLE is retried.
        """
        addresses = [part.strip() for part in address.split(",")] if isinstance(address, str) else list(address)
        if token_file is not None:
            token = next(iter(read_tokens(Path(token_file))))
        self._connections = Connections(self._api, addresses, tls, token, allow_cleartext_token)
        self._model, self._timeout = model, timeout

    def _options(self, details: Details, version: str, missing: OnMissing) -> dict[str, Any]:
        options = {"model": self._model, "version": version, "flag_missing": flags_missing(missing)}
        return options if details is PLAIN else options | wire.detail_fields(details)

    def _read(self, response: pb.PredictResponse) -> Prediction:
        if response.workers > 1:
            self._connections.spread_over(response.workers)
        return wire.prediction_from(response)


def _reusable(rows: Any) -> Any:
    """Rows may have to be converted twice, which an iterator does not allow."""
    return list(rows) if isinstance(rows, Iterator) else rows


def _message(rows: Rows, options: dict[str, Any], first_row: int = 0) -> pb.PredictStreamRequest:
    return pb.PredictStreamRequest(request=wire.request_for(rows, options), first_row=first_row)


def _messages(rows: Rows, parts: list[slice], options: dict[str, Any]) -> Iterator[pb.PredictStreamRequest]:
    return (_message(rows.take(part), options, part.start) for part in parts)


class Client(_BaseClient):
    """A connection to a nearvote server. Share one between threads, and close it when done."""

    _api = grpc

    def predict(
        self,
        rows: Any,
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
        version: str = "",
    ) -> Prediction:
        """Ask the server to answer rows of raw cells. A large input travels in parts, which one version answers.

        Args:
            rows: A 2-D array or lists, matched by position; or dicts or a pandas or polars frame, matched by name.
            names: The names of the columns of an array or of lists.
            neighbors: Also return this many of the nearest training rows, or with True all k. The server must run with
                `--allow-neighbors`.
            explain: Also return each feature's effect on each answer.
            missing: "flag" fills a gap in a feature that had none in training, and flags the row for review.
            version: Fail unless this version answers, such as `"v3"`.

        Returns:
            A `Prediction`, whose `predictions` hold one answer for each row.

        Example:
            >>> with Client("localhost:50051") as client:
            ...     client.predict([{"plan": "pro", "age": 31}]).predictions
            array(['No'], dtype=object)
        """
        rows, details = _reusable(rows), Details.of(neighbors, explain)
        table, parts, options = wire.small_rows(rows, names, details), [], self._options(details, version, missing)
        if table is None:
            table = wire.rows_for(rows, names, info := self.get_model())
            parts = wire.split(table, info, details)
        if len(parts) <= 1:
            request = wire.request_for(table, options)
            return self._read(self._retry(lambda attempt: attempt.stub.predict(request, **attempt.arguments)))

        def stream(attempt: Attempt) -> list[Prediction]:
            replies = attempt.stub.stream(_messages(table, parts, options), **attempt.arguments)
            return [self._read(reply.response) for reply in replies]

        return concatenate(self._retry(stream, len(parts)))

    def predict_stream(
        self,
        batches: Iterable[Any],
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
        version: str = "",
    ) -> Iterator[Prediction]:
        """Answer batches of rows in order on one stream, which has no deadline and is not retried."""
        options = self._options(Details.of(neighbors, explain), version, missing)
        attempt = next(self._connections.attempts(None))
        failures: list[Exception] = []

        def messages() -> Iterator[pb.PredictStreamRequest]:
            try:
                for batch in map(_reusable, batches):
                    rows = wire.rows_as_given(batch, names) or wire.rows_for(batch, names, self.get_model())
                    yield _message(rows, options)
            except Exception as error:  # gRPC would log it and report UNKNOWN
                failures.append(error)

        replies = attempt.stub.stream(messages(), **attempt.arguments)
        try:
            for reply in replies:
                yield self._read(reply.response)
        except grpc.RpcError as error:
            raise wire.error_from(error) from None
        finally:
            replies.cancel()
        if failures:
            raise failures[0]

    def get_model(self) -> ModelInfo:
        request = pb.GetModelRequest(model=self._model)
        return wire.info_from(self._retry(lambda attempt: attempt.stub.get_model(request, **attempt.arguments)))

    def close(self) -> None:
        self._connections.stop_probing()
        for stub in self._connections.stubs:
            stub.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _retry(self, call: Callable[[Attempt], T], messages: int = 1) -> T:
        attempts = self._connections.attempts(self._timeout * messages)
        while True:
            attempt = next(attempts)
            try:
                return call(attempt)
            except grpc.RpcError as error:
                time.sleep(attempt.pause_after(error))


class AsyncClient(_BaseClient):
    """`Client` for asyncio, with the same methods."""

    _api = grpc.aio

    async def predict(
        self,
        rows: Any,
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
        version: str = "",
    ) -> Prediction:
        rows, details = _reusable(rows), Details.of(neighbors, explain)
        table, parts, options = wire.small_rows(rows, names, details), [], self._options(details, version, missing)
        if table is None:
            table = wire.rows_for(rows, names, info := await self.get_model())
            parts = wire.split(table, info, details)
        if len(parts) <= 1:
            request = wire.request_for(table, options)
            return self._read(await self._retry(lambda attempt: attempt.stub.predict(request, **attempt.arguments)))

        async def stream(attempt: Attempt) -> list[Prediction]:
            replies = attempt.stub.stream(_messages(table, parts, options), **attempt.arguments)
            return [self._read(reply.response) async for reply in replies]

        return concatenate(await self._retry(stream, len(parts)))

    async def predict_stream(
        self,
        batches: Iterable[Any] | AsyncIterable[Any],
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
        version: str = "",
    ) -> AsyncIterator[Prediction]:
        options = self._options(Details.of(neighbors, explain), version, missing)
        attempt = next(self._connections.attempts(None))
        failures: list[Exception] = []

        async def message(batch: Any) -> pb.PredictStreamRequest:
            return _message(
                wire.rows_as_given(batch, names) or wire.rows_for(batch, names, await self.get_model()), options
            )

        async def messages() -> AsyncIterator[pb.PredictStreamRequest]:
            try:
                if isinstance(batches, AsyncIterable):
                    async for batch in batches:
                        yield await message(_reusable(batch))
                else:
                    for batch in batches:
                        yield await message(_reusable(batch))
            except Exception as error:  # gRPC would cancel the call and drop the cause
                failures.append(error)

        replies = attempt.stub.stream(messages(), **attempt.arguments)
        try:
            async for reply in replies:
                yield self._read(reply.response)
        except grpc.RpcError as error:
            raise wire.error_from(error) from None
        finally:
            replies.cancel()
        if failures:
            raise failures[0]

    async def get_model(self) -> ModelInfo:
        request = pb.GetModelRequest(model=self._model)
        return wire.info_from(await self._retry(lambda attempt: attempt.stub.get_model(request, **attempt.arguments)))

    async def close(self) -> None:
        self._connections.stop_probing()
        for stub in self._connections.stubs:
            await stub.channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _retry(self, call: Callable[[Attempt], Awaitable[T]], messages: int = 1) -> T:
        attempts = self._connections.attempts(self._timeout * messages)
        while True:
            attempt = next(attempts)
            try:
                return await call(attempt)
            except grpc.RpcError as error:
                await asyncio.sleep(attempt.pause_after(error))
