"""nearvote.v1.PredictionService: decode, hand over, encode."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nearvote.serving.dispatcher import Dispatcher, Job
from nearvote.serving.grpc import messages
from nearvote.serving.grpc.transport import Exchange, Method
from nearvote.serving.registry import LoadedVersion, Registry
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.results import Prediction
from nearvote_client.v1 import prediction_pb2 as pb
from nearvote_client.wire import SERVICE


def at_once(call_log: CallLog, request_type: Any, respond: Callable[[Any], Any]) -> Callable[[Exchange], None]:
    """A handler for a method that needs no search."""

    def handle(exchange: Exchange) -> None:
        try:
            response = respond(request_type.FromString(exchange.message)).SerializeToString()
        except Exception as error:
            call_log.failed(exchange, error)
        else:
            call_log.succeeded(exchange, response)

    return handle


def prediction_methods(
    registry: Registry, dispatcher: Dispatcher, call_log: CallLog, options: ServeOptions
) -> dict[str, Method]:
    def job_for(request: pb.PredictRequest, loaded: LoadedVersion, first_row: int, streamed: bool) -> Job:
        fill = messages.fill_listed if request.rows else messages.fill_packed

        def encode(prediction: Prediction) -> bytes:
            message: Any = pb.PredictStreamResponse() if streamed else pb.PredictResponse()
            response = message.response if streamed else message
            response.version, response.workers = prediction.version, options.workers
            response.classes.extend(prediction.classes)
            fill(response, prediction)
            return message.SerializeToString()

        return Job(loaded, messages.rows_from(request, loaded), request.neighbors, first_row, encode)

    def predict(exchange: Exchange) -> Job:
        request = pb.PredictRequest.FromString(exchange.message)
        return job_for(request, registry.get(request.model), 0, streamed=False)

    def predict_stream(exchange: Exchange) -> Job:
        message, call = pb.PredictStreamRequest.FromString(exchange.message), exchange.call
        request, first_row = message.request, message.first_row
        if not (first_row and call.state and request.model in ("", call.state.name)):
            call.state = registry.get(request.model)
        return job_for(request, call.state, first_row, streamed=True)

    def get_model(request: pb.GetModelRequest) -> pb.GetModelResponse:
        return messages.describe(registry.get(request.model), options.max_request_bytes)

    methods = (
        Method("Predict", partial(dispatcher.submit, predict)),
        Method("PredictStream", partial(dispatcher.submit, predict_stream), streams=True),
        Method("GetModel", at_once(call_log, pb.GetModelRequest, get_model)),
    )
    return {f"/{SERVICE}/{method.name}": method for method in methods}
