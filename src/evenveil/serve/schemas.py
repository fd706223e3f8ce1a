"""The OpenAPI description of a server, made from its model's columns."""

from typing import Any

from evenveil._base import Json
from evenveil._base.version import __version__
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.trained import TrainedModel
from evenveil.serve.access import HEALTH
from evenveil.serve.bodies import Limits
from evenveil.tasks.model_files.answers import Answerer

_ANY_CELL = ["string", "number", "boolean", "null"]
_NUMBER: Json = {"type": ["number", "string", "null"], "description": "A number."}
_DATE: Json = {"type": ["string", "null"], "description": "A date, such as 2024-01-31."}
_TEXT: Json = {"type": ["string", "null"]}
_TEXTS: Json = {"type": "array", "items": {"type": "string"}}
_REFUSALS = {
    "400": "The body is not JSON.",
    "413": "The body has too many bytes or rows.",
    "422": "A field is missing or cannot be read.",
}


def description_of(answerer: Answerer, limits: Limits, with_token: bool) -> Json:
    refusals = {status: _content("Refusal", why) for status, why in _REFUSALS.items()}
    decide = {
        "requestBody": {"required": True, **_content("Rows", "The records to decide.")},
        "responses": {"200": _content("Decisions", "One for each row, in order."), **refusals},
    }
    schemas = {
        "Row": _object({name: _field(answerer, name) for name in answerer.fields}),
        "Rows": _object({"rows": _list_of("Row") | {"maxItems": limits.rows}}),
        "Decision": _decision(answerer),
        "Decisions": _object({"rows": _list_of("Decision")}),
        "Refusal": _object(
            {"detail": {"type": "string"}, "row": {"type": ["integer", "null"]}, "field": _TEXT}
        ),
    }
    token = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Decisions on {answerer.model.target}", "version": __version__},
        "security": [{"token": []}] if with_token else [],
        "paths": {
            "/decide": {"post": {"operationId": "decide", "summary": "Decide rows.", **decide}},
            "/guarantee": _get("guarantee", "The privacy guarantee of the training rows."),
            HEALTH: _get("health", "Whether the server is up.", security=[]),
        },
        "components": {"schemas": schemas, **({"securitySchemes": token} if with_token else {})},
    }


def _field(answerer: Answerer, name: str) -> Json:
    """Describe a column by what a scorecard has released of it."""
    model = answerer.model
    if not isinstance(model, TrainedModel):
        return {"type": _ANY_CELL}
    if any(name in (span.column, span.until) for span in model.shaping.spans):
        return _DATE
    if any(name == bands.column for bands in model.shaping.bands):
        return _NUMBER
    known = {attribute.column: attribute.named for attribute in model.counts.attributes}
    for column in model.cards[0].columns:
        if column.name == name and column.intervals:
            return _DATE if column.type == "date" else _NUMBER
        known[column.name] = column.categories
    if not known.get(name):
        return {"type": _ANY_CELL}
    said = "A category, in any letter case. One that the model does not know is flagged."
    return {"type": _ANY_CELL, "description": said, "examples": list(known[name])}


def _decision(answerer: Answerer) -> Json:
    """A blank row has null for its score, probability and decision."""
    model, number = answerer.model, {"type": ["number", "null"]}
    decision = {"enum": [*answerer.labels.values(), None]} if answerer.labels else number
    fields: Json = {} if answerer.ids is None else {"id": {"type": _ANY_CELL}}
    fields |= {"score": number, "probability": number, "decision": decision}
    fields |= {"reasons": _TEXTS, "flags": _TEXTS}
    if isinstance(model, TrainedModel) and model.reason_codes:
        fields["reason_codes"] = {"type": "array", "items": _TEXT}
    if isinstance(model, FairScorecard):
        fields |= {"rule": _TEXT, "to_reverse": _TEXT}
    return _object(fields)


def _object(fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _named(schema: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema}"}


def _list_of(schema: str) -> Json:
    return {"type": "array", "items": _named(schema)}


def _content(schema: str, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": _named(schema)}}}


def _get(name: str, summary: str, **more: Any) -> Json:
    content = {"application/json": {"schema": {"type": "object"}}}
    responses = {"200": {"description": summary, "content": content}}
    return {"get": {"operationId": name, "summary": summary, "responses": responses, **more}}
