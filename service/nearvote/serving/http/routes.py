"""Every path that is served, and the OpenAPI document that is made from them."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from nearvote import __version__
from nearvote.serving import inference
from nearvote.serving.core import Core
from nearvote.serving.exchange import Query
from nearvote.serving.http import infer, predict
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.errors import NotFoundError, UnavailableError
from nearvote_client.results import ModelInfo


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
    document = _openapi(routes)
    return routes


def _openapi(routes: list[Route]) -> dict[str, object]:
    types = [
        Error,
        *(route.response_type for route in routes),
        *(route.request_type for route in routes if isinstance(route, Post)),
    ]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {kind: {"application/json": {"schema": schema}} for kind, schema in zip(types, schemas, strict=True)}
    paths = {}
    for route in routes:
        responses = {
            "200": {"description": "The answer.", "content": content[route.response_type]},
            "default": {"description": "A refusal.", "content": content[Error]},
        }
        for path in route.paths:
            parameters = [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", path)
            ]
            operation = {"summary": route.summary, "parameters": parameters, "responses": responses}
            if isinstance(route, Post):
                paths[path] = {
                    "post": {**operation, "requestBody": {"required": True, "content": content[route.request_type]}}
                }
            else:
                paths[path] = {"get": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nearvote", "version": __version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
    }
