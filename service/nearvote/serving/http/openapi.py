"""The OpenAPI document, which is made from the routes."""

import re

import msgspec

from nearvote import __version__
from nearvote.serving.http.route_types import Error, Post, Route


def openapi_of(routes: list[Route]) -> dict[str, object]:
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
