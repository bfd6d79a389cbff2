"""The service's request and response types, and request validation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from triplefx.evaluation.scoring import LOWEST_THRESHOLD

MAX_TEXTS = 10_000
MAX_RELATIONS, MAX_NAME_CHARACTERS = 1000, 255
BODY_HINT = 'Send JSON such as {"texts": ["..."]}.'
QUERY_HINT = "Send the file as the body, with a query such as ?name=report.pdf"

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]


class RequestError(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.message, self.headers = status, message, headers


class ExtractOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    threshold: float | None = Field(
        None, ge=LOWEST_THRESHOLD, le=1, description="The lowest score that is kept"
    )
    relations: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=MAX_RELATIONS,
        description="The relations that are kept, from GET /relations",
    )


class ExtractRequest(ExtractOptions):
    texts: list[str] = Field(max_length=MAX_TEXTS, examples=[["Ines Okoro was born in Lagos."]])


class DocumentQuery(ExtractOptions):
    name: Name = Field(description="The file's name, whose suffix gives its format")


class Span(BaseModel):
    text: str
    start: int
    end: int
    type: str | None = None
    name: str | None = Field(None, description="The entity's fullest mention in the text")


class Triple(BaseModel):
    subject: Span
    relation: str
    object: Span
    score: float
    page: int | None = Field(None, description="The page of a PDF, from 1")


class Record(BaseModel):
    id: str | None = Field(None, description="The name of an uploaded file")
    text: str
    triples: list[Triple]


class ExtractResponse(BaseModel):
    results: list[Record]


class RelationsResponse(BaseModel):
    relations: list[str]


class HealthResponse(BaseModel):
    status: str
    backend: str
    precision: str
    threshold: float


class ErrorResponse(BaseModel):
    error: str


def parse_extract_request(body: bytes) -> ExtractRequest:
    try:
        fields = json.loads(body)  # Pydantic's parser rejects a lone surrogate; serve-batch doesn't
    except (ValueError, RecursionError):
        raise RequestError(
            400, f"the body is not JSON in UTF-8, or is nested too deeply. {BODY_HINT}"
        ) from None
    with _translate_validation_error(BODY_HINT):
        return ExtractRequest.model_validate(fields, strict=True)


def parse_document_query(query: QueryParams) -> DocumentQuery:
    with _translate_validation_error(QUERY_HINT):
        return DocumentQuery.model_validate(
            {**query, "relations": query.getlist("relations") or None}
        )


@contextmanager
def _translate_validation_error(hint: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        location = ".".join(map(str, first["loc"])) or "the body"
        raise RequestError(422, f"{location}: {first['msg']}. {hint}") from None
