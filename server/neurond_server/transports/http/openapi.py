"""Builds /openapi.json from the table of routes and the messages' descriptors."""

from collections import defaultdict
from functools import cache
from http import HTTPStatus
from importlib import metadata
from typing import Any

from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import Reason
from neurond_server.service.permissions import RULES
from neurond_server.transports.http.answers import CSV
from neurond_server.transports.http.messages import FieldPath, is_map, parameters
from neurond_server.transports.http.prediction_requests import OPTIONS
from neurond_server.transports.http.routes import ROUTES, Reply, Route
from neurond_server.transports.http.schemas import Components, Schema, comment_on, reference
from neurond_server.transports.http.streams import EVENT_STREAM
from neurond_server.web.errors import STATUSES
from neurond_server.web.exchange import JSON
from neurond_server.web.json_values import encode
from neurond_server.web.routing import PARAMETER

_TEXT: Schema = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_COUNTS = {"type": "object", "additionalProperties": {"type": "integer"}}
_KEEP = "Columns to copy into the answers, as text, such as ids."
_ROWS = {
    "type": "array",
    "items": {},
    "description": "Objects keyed by column, or lists in the columns' order.",
}
_ERROR_STATUSES = sorted({*STATUSES.values(), 415, 429})

_DESCRIPTIONS = {
    "Predict": "Gives each row's outputs, under the names of the targets or the classes.",
    "Classify": "Gives each row's `label` and its `probability`.",
    "GetSchema": "Gives the JSON Schema of one row that a version takes.",
    "Train": "Starts a job, and gives its id. With `wait`, gives its last event when it is over. "
    "With Accept: text/event-stream, streams its events. The job goes on if the caller leaves.",
    "Learn": "Trains a plain network online on these rows, from its live weights, and publishes a version.",
}
_ERROR = {
    "type": "object",
    "required": ["error", "reason", "field"],
    "properties": {
        "error": _TEXT | {"description": "What went wrong, and what to do."},
        "reason": _TEXT | {"enum": list(Reason), "description": "A stable name to branch on."},
        "field": _TEXT | {"description": "The field that was at fault, or empty."},
    },
}
_ANSWER = {
    "type": "object",
    "required": ["version", "rows"],
    "properties": {
        "version": {"type": "integer", "description": "The one version that answered."},
        "rows": {
            "type": "array",
            "items": {"type": "object"},
            "description": "An answer for each row, in order.",
        },
        "unknown": _COUNTS | {"description": "By column, how many values were categories new to the model."},
        "out_of_range": _COUNTS
        | {"description": "By column, how many values were far outside training's range."},
        "missing": _COUNTS
        | {"description": "By column, how many values were missing, if none was in training."},
        "empty_rows": {"type": "integer", "description": "Rows of a file that were skipped for being empty."},
        "remarks": _TEXTS | {"description": "How a file was read."},
    },
}


@cache
def document() -> bytes:
    components, paths = Components(), defaultdict[str, Schema](dict)
    for route in ROUTES:
        paths[route.path][route.method.lower()] = _operation(route, components)
    about = "Trains and serves neural networks for tables. The Open Inference Protocol is under /v2."
    errors = {
        str(status): _response(HTTPStatus(status).phrase, reference("Error")) for status in _ERROR_STATUSES
    }
    return encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "neurond", "version": metadata.version("neurond"), "description": about},
            "security": [{"token": []}],
            "paths": paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "responses": errors,
                "schemas": dict(sorted((components.schemas | {"Answer": _ANSWER, "Error": _ERROR}).items())),
            },
        }
    )


def _operation(route: Route, components: Components) -> Schema:
    description = _DESCRIPTIONS.get(route.rpc) or comment_on(route.descriptor)
    errors = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _ERROR_STATUSES}
    operation = {
        "operationId": route.rpc,
        "summary": description.partition(". ")[0].rstrip("."),
        "description": f"{description} It needs the role {RULES[route.rpc].role}.",
        "parameters": _parameters(route, components),
        "responses": _responses(route, components) | errors,
    }
    content: Schema = {JSON: {"schema": _body(route, components)}} if route.takes_json else {}
    if route.file:
        content |= {"application/octet-stream": _FILE} | ({} if route.file == "chunk" else {CSV: _FILE})
    return operation | ({"requestBody": {"content": content}} if content else {})


def _parameters(route: Route, components: Components) -> list[Schema]:
    fields, found = route.descriptor.input_type.fields_by_name, []
    for name in (in_path := PARAMETER.findall(route.path)):
        if name not in fields:
            found.append(_parameter(name, _TEXT, "A version's number, or an alias.", "path"))
        elif name == "network" and "version" in in_path:
            found.append(_parameter(name, _TEXT, "The network's name.", "path"))
        else:
            found.append(
                _parameter(name, components.of_field(fields[name]), comment_on(fields[name]), "path")
            )
    for name, (*_, field) in _in_query(route).items():
        if name not in in_path:
            schema = _TEXTS if is_map(field) else components.of_field(field)
            form = " Write each as KEY=VALUE." if is_map(field) else ""
            found.append(_parameter(name, schema, comment_on(field) + form))
    if route.reply is Reply.ROWS:
        found.append(_parameter("keep", _TEXTS, _KEEP))
    if route.reply is Reply.JOB:
        found.append(_parameter("wait", {"type": "boolean"}, "Answer only when the job is over."))
    if route.rpc == "WatchJob":
        found.append(_parameter("Last-Event-ID", {"type": "integer"}, "In place of `after`.", "header"))
    return found


def _in_query(route: Route) -> dict[str, FieldPath]:
    """Any field can be in the query. It is listed there unless the body is sure to be JSON."""
    if route.reply is Reply.ROWS:
        found = parameters(OPTIONS[route.rpc].DESCRIPTOR) | parameters(Table.DESCRIPTOR)
        return {name: path for name, path in found.items() if name != "packed"}
    if route.file == "table" or (route.takes_json and not route.file):
        return {}
    return parameters(route.descriptor.input_type)


def _parameter(name: str, schema: Schema, description: str, place: str = "query") -> Schema:
    return {
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": schema,
    }


def _body(route: Route, components: Components) -> Schema:
    if route.reply is not Reply.ROWS:
        in_path = PARAMETER.findall(route.path)
        return components.of_fields(
            each for each in route.descriptor.input_type.fields if each.name not in in_path
        )
    options = [each for each in OPTIONS[route.rpc].DESCRIPTOR.fields if each.name != "packed"]
    schema = components.of_fields([*options, Table.DESCRIPTOR.fields_by_name["dataset"]])
    schema["properties"] = {"rows": _ROWS, "keep": _TEXTS | {"description": _KEEP}} | schema["properties"]
    return schema


def _responses(route: Route, components: Components) -> Schema:
    if route.reply is Reply.ROWS:
        return {"200": _response("The answers.", reference("Answer"), {CSV: {"schema": _TEXT}})}
    if route.reply is Reply.SCHEMA:
        return {"200": _response("A JSON Schema.", {"type": "object"})}
    if route.reply is Reply.FILE:
        return {"200": {"description": "The file.", "content": {route.media_type.partition(";")[0]: _FILE}}}
    message = route.descriptor.output_type
    schema = components.of_message(message)
    data = _TEXT | {"contentMediaType": JSON, "contentSchema": {"anyOf": [schema, reference("Error")]}}
    events = {EVENT_STREAM: {"schema": {"type": "object", "properties": {"id": _TEXT, "data": data}}}}
    about_events = f"Each event's data is a {message.name}. A last event named error holds an Error."
    if route.reply is Reply.EVENTS:
        return {
            "200": {"description": about_events, "content": events},
            "204": {"description": "No more are to come."},
        }
    if route.reply is Reply.JOB:
        return {
            "200": _response(f"The job's last event, or all its events. {about_events}", schema, events),
            "202": _response("The job's id.", schema),
        }
    return {"200": _response(comment_on(message), schema)}


def _response(description: str, schema: Schema, others: Any = ()) -> Schema:
    return {"description": description, "content": {JSON: {"schema": schema}, **dict(others)}}
