"""From a request's body to its response's body, without blocking the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PurePath

import numpy as np

from triplefx.errors import TfxError, UsageError
from triplefx.extractor import Extractor
from triplefx.readers.dispatch import SINGLE_RECORD_SUFFIXES, read_document_bytes
from triplefx.readers.row import Row
from triplefx.runtime.extraction import Extraction, find_pages
from triplefx.runtime.json_writer import encode_json_text, to_json, write_json
from triplefx.runtime.relations import resolve_relations
from triplefx.runtime.sources import get_model_text
from triplefx.samples import SENTENCES
from triplefx.server.metrics import Metrics
from triplefx.server.schema import (
    DocumentQuery,
    ExtractOptions,
    RequestError,
    parse_extract_request,
)

MAX_INLINE_BYTES = 16_384  # up to this size, a thread switch costs more than the work
HEALTH_TIMEOUT_SECONDS = 20


class ExtractionService:
    """Cancelling one of its coroutines drops that request's remaining work."""

    def __init__(self, extractor: Extractor, metrics: Metrics, max_characters: int) -> None:
        self.extractor, self.metrics, self.max_characters = extractor, metrics, max_characters
        # One thread, since a small file can expand to far more memory while it is read.
        self._document_executor = ThreadPoolExecutor(1, "triplefx-document")
        self._health_probe: asyncio.Future[Extraction] | None = None
        # Compile every kernel before the first request.
        extraction = extractor.submit(SENTENCES).result()
        self._write_results([{"text": text} for text in SENTENCES], extraction)
        extractor.observe_shared_batches(metrics.batch_texts.observe)

    async def extract_texts(self, body: bytes) -> bytes:
        def parse() -> tuple[list[str], ExtractOptions]:
            request = parse_extract_request(body)
            return request.texts, self._resolve_options(request)

        texts, options = await _run_by_size(len(body), parse)
        extraction = await self._extract(texts, options)
        write = partial(self._write_results, [{"text": text} for text in texts], extraction)
        return await _run_by_size(len(body), write)

    async def extract_document(self, body: bytes, query: DocumentQuery) -> bytes:
        if PurePath(query.name).suffix.lower() not in SINGLE_RECORD_SUFFIXES:
            suffixes = ", ".join(SINGLE_RECORD_SUFFIXES)
            raise RequestError(
                415, f"{query.name}: this format is not supported. Save it as one of: {suffixes}."
            )
        options = await asyncio.to_thread(self._resolve_options, query)
        row, model_text = await asyncio.wrap_future(
            self._document_executor.submit(self._read_document, body, query.name)
        )
        extraction = await self._extract([model_text], options)
        pages = find_pages(row.page_starts, extraction.triples) if row.page_starts else None
        return await asyncio.to_thread(self._write_results, [row.fields], extraction, pages)

    async def check_health(self) -> None:
        # Concurrent callers share one probe, since they bypass the API key and the load limits.
        if self._health_probe is None or self._health_probe.done():
            self._health_probe = asyncio.wrap_future(self.extractor.submit(SENTENCES[:1]))
        try:
            await asyncio.wait_for(asyncio.shield(self._health_probe), HEALTH_TIMEOUT_SECONDS)
        except Exception as error:
            raise RequestError(503, f"the model does not respond: {type(error).__name__}") from None

    def _resolve_options(self, options: ExtractOptions) -> ExtractOptions:
        """Put `relations` in the model's order, so that equal selections share batches."""
        if options.relations is not None:
            try:
                options.relations = resolve_relations(options.relations, self.extractor.relations)
            except UsageError as error:
                message = str(error).replace("`tfx info`", "GET /relations")
                raise RequestError(422, f"relations: {message}") from None
        return options

    def _read_document(self, body: bytes, name: str) -> tuple[Row, str]:
        """Return the document's row, and the text that the model reads."""
        try:
            row = read_document_bytes(body, name)
        except TfxError as error:
            raise RequestError(422, str(error)) from None
        text = row.fields["text"]
        if len(text) > self.max_characters:
            raise RequestError(
                413,
                f"{name} has over {self.max_characters:,} characters of text. Split it, "
                "or start the server with a higher --max-body-mb.",
            )
        return row, get_model_text(row, text)

    async def _extract(self, texts: Sequence[str], options: ExtractOptions) -> Extraction:
        extraction = await asyncio.wrap_future(
            self.extractor.submit(texts, threshold=options.threshold, relations=options.relations)
        )
        self.metrics.texts.inc(len(texts))
        self.metrics.triples.inc(len(extraction.triples))
        return extraction

    def _write_results(
        self,
        records: Sequence[dict[str, str]],
        extraction: Extraction,
        pages: np.ndarray | None = None,
    ) -> bytes:
        """Return an ExtractResponse as JSON: `records`, each with its triples."""
        if not records:
            return b'{"results": []}'
        separators = [
            (b"]}, " if index else b'{"results": [')
            + encode_json_text(to_json(record)[:-1])
            + b', "triples": ['
            for index, record in enumerate(records)
        ]
        texts = [record["text"] for record in records]
        return write_json(self.extractor.spec, texts, extraction, [*separators, b"]}]}"], pages)


async def _run_by_size[Result](body_bytes: int, function: Callable[[], Result]) -> Result:
    """Call `function`, in a thread if the request's body is large."""
    return function() if body_bytes <= MAX_INLINE_BYTES else await asyncio.to_thread(function)
