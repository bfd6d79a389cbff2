"""The routes, their OpenAPI descriptions and their error responses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from triplefx import __version__
from triplefx.extractor import Extractor
from triplefx.runtime.json_writer import encode_json_text, to_json
from triplefx.server.admission import AdmissionController
from triplefx.server.assets import mount_page
from triplefx.server.metrics import Metrics
from triplefx.server.origins import OriginPolicy
from triplefx.server.schema import (
    DocumentQuery,
    ErrorResponse,
    ExtractRequest,
    ExtractResponse,
    HealthResponse,
    RelationsResponse,
    RequestError,
    parse_document_query,
)
from triplefx.server.service import ExtractionService

JSON = "application/json"
CLIENT_CLOSED_REQUEST = 499  # only counted: no client is left to receive it
ERROR_DESCRIPTIONS = {
    400: "The body is not JSON",
    401: "The API key is missing or wrong",
    403: "The Host or Origin is not allowed",
    408: "The body timed out",
    413: "The body is too large",
    415: "The file's format is not supported",
    422: "A field or the document is invalid",
    429: "The queue is full",
    503: "The model does not respond",
}
ADMISSION_STATUSES = (401, 408, 413, 422, 429)


def create_app(
    extractor: Extractor, admission: AdmissionController, origin_policy: OriginPolicy
) -> FastAPI:
    metrics = Metrics(lambda: admission.request_count)
    service = ExtractionService(extractor, metrics, admission.max_body_bytes)
    app = FastAPI(
        title="triplefx",
        version=__version__,
        responses=_describe_errors(403),
        docs_url=None,  # FastAPI's documentation pages load scripts from another site
        redoc_url=None,
    )
    _add_error_responses(app, admission, origin_policy, metrics)

    async def serve_request(
        request: Request, process_body: Callable[[bytes], Awaitable[bytes]]
    ) -> Response:
        # FastAPI would read the whole body before the limits could apply, so routes declare none.
        start_time = time.perf_counter()
        async with admission.admit_request(request) as body:
            content = await _cancel_on_disconnect(request, process_body(body))
        metrics.latency.observe(time.perf_counter() - start_time)
        return Response(content, media_type=JSON)

    @app.post(
        "/extract",
        response_model=ExtractResponse,
        responses=_describe_errors(400, *ADMISSION_STATUSES),
        openapi_extra=_describe_body(JSON, ExtractRequest.model_json_schema()),
    )
    async def extract(request: Request) -> Response:
        """Extract each text's triples. Offsets count code points."""
        return await serve_request(request, service.extract_texts)

    @app.post(
        "/extract-document",
        response_model=ExtractResponse,
        responses=_describe_errors(415, *ADMISSION_STATUSES)
        | {400: {"description": "The URL is too long"}},
        openapi_extra=_describe_body("application/octet-stream", {"type": "string"})
        | _describe_query(DocumentQuery.model_json_schema()),
    )
    async def extract_document(request: Request) -> Response:
        """Extract the text and the triples of one PDF, Word, HTML, Markdown or text file."""
        return await serve_request(
            request,
            lambda body: service.extract_document(body, parse_document_query(request.query_params)),
        )

    @app.get("/relations", response_model=RelationsResponse, responses=_describe_errors(401))
    async def list_relations(request: Request) -> Response:
        """List the relations that this server extracts."""
        admission.check_api_key(request)
        return _create_json_response({"relations": extractor.relations})

    @app.get("/health", response_model=HealthResponse, responses=_describe_errors(503))
    async def check_health() -> Response:
        """Run one sentence through the model."""
        await service.check_health()
        settings = {"backend": extractor.backend.name, "precision": extractor.backend.precision}
        return _create_json_response({"status": "ok", **settings, "threshold": extractor.threshold})

    @app.get("/metrics", include_in_schema=False)
    async def get_metrics(request: Request) -> Response:
        admission.check_api_key(request)
        return metrics.create_response()

    mount_page(app)
    return app


async def _cancel_on_disconnect(request: Request, work: Awaitable[bytes]) -> bytes:
    """Await `work`. The body has been read, so the next ASGI message is the disconnect."""
    try:
        async with asyncio.timeout(None) as timeout:

            async def expire_on_disconnect() -> None:
                await request.receive()
                timeout.reschedule(0)

            watcher = asyncio.create_task(expire_on_disconnect())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if not timeout.expired():
            raise
        raise RequestError(CLIENT_CLOSED_REQUEST, "the client disconnected.") from None


def _add_error_responses(
    app: FastAPI, admission: AdmissionController, origin_policy: OriginPolicy, metrics: Metrics
) -> None:
    """Reject foreign origins, and give every error the body of an ErrorResponse."""

    async def reject_request(error: RequestError) -> Response:
        if error.status < 500:
            metrics.rejections.labels(error.status).inc()
        if error.status == 429:
            await asyncio.sleep(admission.reserve_rejection_delay(time.monotonic()))
        return _create_json_response({"error": error.message}, error.status, error.headers)

    @app.exception_handler(RequestError)
    async def handle_request_error(_: Request, error: RequestError) -> Response:
        return await reject_request(error)

    @app.exception_handler(HTTPException)
    async def handle_routing_error(request: Request, error: HTTPException) -> Response:
        route = f"{request.method} {request.scope['path']:.100}"
        message = f"{route}: {error.detail.lower()}. GET /openapi.json lists the routes."
        headers = dict(error.headers or {})
        return await reject_request(RequestError(error.status_code, message, headers))

    @app.exception_handler(Exception)
    async def handle_internal_error(_: Request, error: Exception) -> Response:
        message = f"the server failed with {type(error).__name__}. Its log has the details."
        return await reject_request(RequestError(500, message))

    async def check_origin(inner: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                origin_policy.check_headers(Headers(scope=scope))
            except RequestError as error:
                inner = await reject_request(error)
        await inner(scope, receive, send)

    app.add_middleware(lambda inner: partial(check_origin, inner))


def _create_json_response(
    value: Any, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(encode_json_text(to_json(value)), status, headers, JSON)


def _describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"model": ErrorResponse, "description": ERROR_DESCRIPTIONS[status]}
        for status in sorted(statuses)
    }


def _describe_body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def _describe_query(schema: dict[str, Any]) -> dict[str, Any]:
    return {
        "parameters": [
            {"in": "query", "name": name, "required": name in schema["required"], "schema": value}
            for name, value in schema["properties"].items()
        ]
    }
