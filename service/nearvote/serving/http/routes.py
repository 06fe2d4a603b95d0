"""Every path that is served."""

from functools import partial

from nearvote.serving import inference
from nearvote.serving.core import Core
from nearvote.serving.http import infer, predict
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.openapi import openapi_of
from nearvote.serving.http.route_types import Get, Post, Route
from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.errors import NotFoundError, UnavailableError
from nearvote_client.results import ModelInfo

_V2_MODEL = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")


def routes_of(core: Core) -> list[Route]:
    def model(exchange: HttpExchange) -> LoadedVersion:
        return core.registry.get(exchange.path_parts.get("name", ""))

    def version(exchange: HttpExchange) -> str:
        return exchange.path_parts.get("version", "")

    def ready(answer: dict[str, object]) -> dict[str, object]:
        if not core.is_serving:
            raise UnavailableError("the server is not serving")
        return answer

    def model_ready(exchange: HttpExchange) -> object:
        if not inference.serves(loaded := model(exchange), version(exchange)):
            raise NotFoundError(f"{loaded.model.version} is being served")
        return ready({"name": loaded.name, "ready": True})

    def describe(loaded: LoadedVersion) -> ModelInfo:
        return loaded.describe(core.options.max_request_bytes)

    routes: list[Route] = [
        Post(
            ("/v1/predict", "/v1/models/{name}/predict"),
            "Predict",
            "Answer rows of raw cells.",
            partial(predict.decode, core.registry),
            predict.PredictRequest,
            predict.PredictResponse,
        ),
        Get(
            ("/v1/model", "/v1/models/{name}"),
            "GetModel",
            "Describe what a model takes and gives.",
            lambda exchange: describe(model(exchange)),
            ModelInfo,
        ),
        Get(
            ("/v1/models",),
            "GetModel",
            "Describe every model.",
            lambda _: {"models": list(map(describe, core.registry.loaded.values()))},
            dict[str, list[ModelInfo]],
        ),
        Get(
            ("/health",),
            "Check",
            "200 if calls are being answered, else 503.",
            lambda _: ready({"status": "SERVING"}),
            is_health=True,
        ),
        Get(("/openapi.json",), "OpenApi", "This document.", lambda _: document),
        Get(("/v2",), "ServerMetadata", "Describe the server.", lambda _: inference.SERVER_METADATA),
        Get(("/v2/health/live",), "ServerLive", "200 if the server runs.", lambda _: {"live": True}, is_health=True),
        Get(
            ("/v2/health/ready",),
            "ServerReady",
            "200 if calls are being answered.",
            lambda _: ready({"ready": True}),
            is_health=True,
        ),
        Get(
            _V2_MODEL,
            "ModelMetadata",
            "Describe a model's tensors.",
            lambda exchange: inference.model_metadata(model(exchange), version(exchange)),
        ),
        Get(tuple(f"{path}/ready" for path in _V2_MODEL), "ModelReady", "200 if that version is served.", model_ready),
        # Triton's client sends no content type. A web page could do that too, but not without an Origin.
        Post(
            tuple(f"{path}/infer" for path in _V2_MODEL),
            "ModelInfer",
            "Answer tensors.",
            partial(infer.decode, core.registry),
            infer.InferRequest,
            content_types=("application/json", "application/octet-stream", ""),
        ),
    ]
    document = openapi_of(routes)
    return routes
