"""The OpenAPI document, made from the endpoints and from the models that validate their input."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from sayso.api_models import Problem
from sayso.bot.api import problems
from sayso.bot.api.endpoints import Endpoint

Json = dict[str, Any]


def document(endpoints: Sequence[Endpoint]) -> Json:
    used = (model for each in endpoints for model in (each.body, *each.replies.values()))
    models = [Problem, *(model for model in used if model and not isinstance(model, str))]
    references, components = msgspec.json.schema_components(models, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(models, references, strict=True))
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sayso", "version": version("sayso")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(endpoint: Endpoint, schemas: dict[Any, Json]) -> Json:
    def content(model: Any, media_type: str = "application/json") -> Json:
        return {"content": {model: {}} if isinstance(model, str) else {media_type: {"schema": schemas[model]}}}

    replies = {
        str(status): {"description": HTTPStatus(status).phrase, **content(model)}
        for status, model in endpoint.replies.items()
    }
    operation = {
        "operationId": endpoint.handler.__name__,
        "description": inspect.getdoc(endpoint.handler) or "",
        "security": [{"token": [role]} for role in endpoint.roles],
        "parameters": _parameters(endpoint),
        "responses": {**replies, "default": {"description": "An error", **content(Problem, problems.CONTENT_TYPE)}},
    }
    return operation | ({"requestBody": {"required": True, **content(endpoint.body)}} if endpoint.body else {})


def _parameters(endpoint: Endpoint) -> list[Json]:
    text = {"type": "string"}
    found = [(name, "path", True, text) for name in re.findall(r"{(\w+)}", endpoint.path)]
    found += [(name, "header", False, text) for name in endpoint.headers]
    if endpoint.query:
        query = msgspec.json.schema_components([endpoint.query])[1][endpoint.query.__name__]
        found += [(name, "query", name in query["required"], schema) for name, schema in query["properties"].items()]
    return [dict(zip(("name", "in", "required", "schema"), each, strict=True)) for each in found]
