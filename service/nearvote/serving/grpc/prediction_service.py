"""nearvote.v1.PredictionService: decode, hand over, encode."""

from dataclasses import dataclass
from functools import lru_cache

from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Query
from nearvote.serving.grpc import messages
from nearvote.serving.grpc.handlers import AtOnce, request_of
from nearvote.serving.grpc.transport import GrpcExchange, Method
from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.details import Details
from nearvote_client.results import Prediction
from nearvote_client.v1 import prediction_pb2 as pb
from nearvote_client.wire import SERVICE


@dataclass(slots=True, eq=False)
class PredictQuery(Query):
    is_listed: bool
    """A response has the form of its request: a message for each row, or packed."""
    is_streamed: bool
    head: bytes
    """What each response of its version begins with. Messages that are joined merge, so it is encoded only once."""

    def encode(self, prediction: Prediction) -> bytes:
        streamed = pb.PredictStreamResponse() if self.is_streamed else None
        response = streamed.response if streamed else pb.PredictResponse()
        if self.is_listed:
            messages.fill_listed(response, prediction)
        else:
            messages.fill_packed(response, prediction)
        if prediction.features:
            response.features.extend(prediction.features)
        return self.head + (streamed or response).SerializeToString()


@lru_cache(maxsize=64)
def _head(version: str, classes: tuple[str, ...], label_type: str, workers: int, is_streamed: bool) -> bytes:
    response = pb.PredictResponse(version=version, classes=classes, label_type=label_type, workers=workers)
    return (pb.PredictStreamResponse(response=response) if is_streamed else response).SerializeToString()


class PredictionService:
    def __init__(self, core: Core, dispatcher: Dispatcher) -> None:
        self._registry, self._call_log, self._options = core.registry, core.call_log, core.options
        self._dispatcher = dispatcher

    def methods(self) -> dict[str, Method]:
        methods = (
            Method("Predict", self.predict),
            Method("PredictStream", self.predict_stream, streams=True),
            Method("GetModel", AtOnce(self._call_log, pb.GetModelRequest, self.get_model)),
        )
        return {f"/{SERVICE}/{method.name}": method for method in methods}

    def predict(self, exchange: GrpcExchange) -> None:
        self._dispatcher.submit(exchange, self._decode)

    def predict_stream(self, exchange: GrpcExchange) -> None:
        self._dispatcher.submit(exchange, self._decode_streamed)

    def get_model(self, request: pb.GetModelRequest) -> pb.GetModelResponse:
        return messages.describe(self._registry.get(request.model).describe(self._options.max_request_bytes))

    def _decode(self, exchange: GrpcExchange) -> Query:
        request = request_of(exchange, pb.PredictRequest)
        return self._query(request, self._registry.get(request.model), 0, is_streamed=False)

    def _decode_streamed(self, exchange: GrpcExchange) -> Query:
        """The later parts of one table are answered by the version that answered its first."""
        message, call = request_of(exchange, pb.PredictStreamRequest), exchange.call
        request, first_row = message.request, message.first_row
        if not (first_row and call.state and request.model in ("", call.state.name)):
            call.state = self._registry.get(request.model)
        return self._query(request, call.state, first_row, is_streamed=True)

    def _query(self, request: pb.PredictRequest, loaded: LoadedVersion, first_row: int, is_streamed: bool) -> Query:
        details = Details.of(request.neighbor_count or request.neighbors, request.explain)
        rows, model = messages.rows_from(request, details, loaded), loaded.model
        head = _head(model.version, model.classes, model.label_type, self._options.workers, is_streamed)
        return PredictQuery(
            loaded,
            rows,
            details,
            request.flag_missing,
            first_row,
            bool(request.rows),
            is_streamed,
            head,
        )
