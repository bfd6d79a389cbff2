"""A queue that merges concurrent requests into shared chunks."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from triplefx.runtime.extraction import Extraction
from triplefx.runtime.pipeline import Block


@dataclass(eq=False)
class Request:
    blocks: Iterator[Block]
    logit_thresholds: np.ndarray
    # It stays pending until it is finished, so it can be cancelled at any time.
    future: Future[Extraction] = field(default_factory=Future)
    parts: list[Extraction] = field(default_factory=list)
    next_block: Block | None = None
    pending_count: int = 1  # its blocks in flight, plus one until the last has been taken


@dataclass
class SharedChunk:
    """Block i stands for text i, so that the results can be told apart."""

    requests: list[Request] = field(default_factory=list)
    text_indices: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


class RequestQueue:
    """Each chunk takes one block from each request in turn, so a long one cannot starve others.

    Nothing waits for a chunk to fill: chunks grow while the back end is busy.
    """

    def __init__(self) -> None:
        self.waiting: deque[Request] = deque()
        self.lock = threading.Lock()

    def put(self, request: Request) -> None:
        self.waiting.append(request)

    def take(self, max_characters: int) -> SharedChunk:
        chunk, character_count = SharedChunk(), 0
        while True:
            try:
                request = self.waiting.popleft()  # it now belongs to this thread
            except IndexError:
                return chunk
            block = request.next_block or self._read_block(request)
            if block is None or request.future.done():
                self._release(request)
                continue
            text_index, offset, text = request.next_block = block
            character_count += len(text) + 1
            if chunk.requests and (
                character_count > max_characters
                or request.logit_thresholds is not chunk.requests[0].logit_thresholds
            ):
                self.waiting.appendleft(request)
                return chunk
            chunk.requests.append(request)
            chunk.text_indices.append(text_index)
            chunk.blocks.append((len(chunk.blocks), offset, text))
            with self.lock:
                request.pending_count += 1
            request.next_block = self._read_block(request)
            if request.next_block is None:
                self._release(request)
            else:
                self.waiting.append(request)

    def finish(self, chunk: SharedChunk, extraction: Extraction) -> None:
        numbers = {request: n for n, request in enumerate(dict.fromkeys(chunk.requests))}
        owners = np.array([numbers[request] for request in chunk.requests])
        arrays = extraction.mentions, extraction.triples
        array_owners = [owners[array["text"]] for array in arrays]
        for array in arrays:
            array["text"] = np.take(chunk.text_indices, array["text"])
        for request, number in numbers.items():
            selected = (a.compress(o == number) for a, o in zip(arrays, array_owners, strict=True))
            request.parts.append(Extraction(*selected))
        for request in chunk.requests:
            self._release(request)

    def fail(self, requests: list[Request], error: Exception) -> None:
        for request in requests:
            with suppress(InvalidStateError):  # it was cancelled, or has failed already
                request.future.set_exception(error)

    def _read_block(self, request: Request) -> Block | None:
        try:
            return next(request.blocks, None)
        except Exception as error:
            self.fail([request], error)
            return None

    def _release(self, request: Request) -> None:
        with self.lock:
            request.pending_count -= 1
            if request.pending_count or request.future.done():
                return
        with suppress(InvalidStateError):
            request.future.set_result(Extraction.merge(request.parts))
