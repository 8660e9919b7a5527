"""The OpenAPI document, with the fields of the model being served."""

from collections.abc import Sequence
from typing import Any

import msgspec

from askance.answer import Answer, RecordedAnswer
from askance.model.decision import OUTCOME_NAMES
from askance.model.description import example
from askance.model.pipeline import Pipeline
from askance.service import limits
from askance.tables.values import MAX_TEXT

Json = dict[str, Any]

_NUMBER, _TEXT, _FLAG = {"type": "number"}, {"type": "string"}, {"type": "boolean"}
_KEY = {"type": ["string", "number", "boolean", "null"], "maxLength": MAX_TEXT}
_QUANTITY = {"type": ["number", "string", "null"], "description": "A number, or one in quotes."}
_FIELD_TYPES: dict[str, Json] = {
    "amount": _QUANTITY,
    "number": _QUANTITY,
    "boolean": {"type": ["boolean", "string", "number", "null"]},
    "time": {
        "type": ["string", "number", "null"],
        "description": "ISO 8601 or epoch; default now.",
    },
}
_REFUSALS = {
    "400": "Malformed JSON",
    "401": "No valid API key",
    "403": "Not an admin key",
    "404": "Unknown, expired or erased",
    "409": "The journal is off",
    "413": "Too large",
    "422": "Invalid, or an id reused with other values",
    "503": "Overloaded, or the journal is unavailable; see Retry-After",
}


def openapi(model: Pipeline) -> Json:
    results = _array({"anyOf": [_named("Answer"), _object(error=_named("Problem"))]})
    batch = {**_array(_named("Transaction")), "maxItems": limits.BATCH_ROWS}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Askance",
            "version": model.version,
            "description": "Anomaly scores for payments. `/v2` speaks the Open Inference Protocol.",
        },
        "paths": {
            "/v1/score": _post(
                "Score a transaction", _named("Transaction"), example(model), _named("Answer")
            ),
            "/v1/score/batch": _post(
                "Score several, in order", batch, [example(model)], _object(results=results)
            ),
            "/v1/model": _get("Version, fields, detectors, threshold and an example", guarded=True),
            **_admin_paths(model),
            "/healthz": _get("Liveness"),
            "/readyz": _get("Readiness"),
            "/metrics": _get("Prometheus metrics", media_type="text/plain"),
        },
        "components": {
            "schemas": {"Transaction": _transaction(model), "Problem": _PROBLEM, **_SHAPES},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _admin_paths(model: Pipeline) -> Json:
    time = {**_TEXT, "description": "ISO 8601 or epoch."}
    label = _object(id=_KEY, label={"type": ["boolean", "null"]})
    label["properties"]["known_at"] = time
    entity = _object(
        entity={**_TEXT, "examples": [field.name for field in model.schema.entities]}, key=_KEY
    )
    listing = _object(**entity["properties"], list={"enum": ["allow", "block", None]})
    listing["properties"]["until"] = time
    filters = {
        "since": time,
        "until": time,
        "outcome": {"enum": OUTCOME_NAMES},
        "labelled": _FLAG,
        "cursor": _TEXT,
        "limit": {"type": "integer", "minimum": 1, "maximum": limits.PAGE_ROWS},
    }
    page = _object(
        decisions=_array(_named("RecordedAnswer")), next_cursor={"type": ["string", "null"]}
    )
    by_id = [{"name": "decision_id", "in": "path", "required": True, "schema": _TEXT}]
    query = [{"name": name, "in": "query", "schema": kind} for name, kind in filters.items()]
    return {
        "/v1/decisions/{decision_id}": _admin(
            "A recorded decision", _named("RecordedAnswer"), by_id
        ),
        "/v1/decisions": _admin("Recorded decisions, newest first", page, query),
        "/v1/labels": _admin(
            "Label one payment, or several", body={"anyOf": [label, _array(label)]}
        ),
        "/v1/lists": _admin("Allow or block entities", body={"anyOf": [listing, _array(listing)]}),
        "/v1/entities/lookup": _admin("An entity's history, list and decisions", body=entity),
        "/v1/entities/forget": _admin("Erase an entity", body=entity),
    }


def _admin(
    summary: str,
    answer: Json | None = None,
    parameters: Sequence[Json] = (),
    body: Json | None = None,
) -> Json:
    responses = {"200": _response("OK", "application/json", answer or {}), **_refusals(*_REFUSALS)}
    operation: Json = {"summary": summary, "tags": ["Admin key"], "parameters": parameters}
    if body:
        operation["requestBody"] = {
            "required": True,
            "content": {"application/json": {"schema": body}},
        }
    return {
        "post" if body else "get": {
            **operation,
            "responses": responses,
            "security": [{"key": []}, {}],
        }
    }


def _transaction(model: Pipeline) -> Json:
    fields = model.schema.fields
    properties: Json = dict.fromkeys(model.schema.columns, _KEY)
    for field in fields:
        properties |= dict.fromkeys(field.columns, _FIELD_TYPES.get(field.role, _KEY))
    return {
        "type": "object",
        "description": "Other keys are ignored. Up to half of the fields may be null or absent.",
        "properties": properties,
        "required": [field.name for field in fields if field.required and len(field.columns) == 1],
    }


def _post(summary: str, body: Json, sample: object, answer: Json) -> Json:
    parameters = [
        {"name": "dry_run", "in": "query", "schema": _FLAG, "description": "Record nothing."},
        {
            "name": "Idempotency-Key",
            "in": "header",
            "schema": {**_TEXT, "maxLength": limits.IDEMPOTENCY_KEY_BYTES},
            "description": "A request sent again with the same key is counted once.",
        },
    ]
    request = {
        "required": True,
        "content": {"application/json": {"schema": body, "example": sample}},
    }
    responses = {
        "200": _response("Scored", "application/json", answer),
        **_refusals("400", "401", "413", "422", "503"),
    }
    operation = {"summary": summary, "parameters": parameters, "requestBody": request}
    return {"post": {**operation, "responses": responses, "security": [{"key": []}, {}]}}


def _get(summary: str, *, media_type: str = "application/json", guarded: bool = False) -> Json:
    operation: Json = {"summary": summary, "responses": {"200": _response("OK", media_type, {})}}
    if guarded:
        operation["responses"] |= _refusals("401")
        operation["security"] = [{"key": []}, {}]
    return {"get": operation}


def _refusals(*statuses: str) -> Json:
    problem = "application/problem+json", _named("Problem")
    return {status: _response(_REFUSALS[status], *problem) for status in statuses}


def _response(description: str, media_type: str, schema: Json) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _keyed(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


_SHAPES = msgspec.json.schema_components(
    [Answer, RecordedAnswer], ref_template="#/components/schemas/{name}"
)[1]
_PROBLEM = _object(
    type=_TEXT,
    title=_TEXT,
    status={"type": "integer"},
    detail=_TEXT,
    errors=_array(_object(field=_TEXT, detail=_TEXT)),
)
