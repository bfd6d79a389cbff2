"""The one scheduler, for files, HTTP, Ray and Python. It owns every thread and process."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from triplefx.errors import TfxError
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.extraction import Extraction
from triplefx.runtime.heads import create_head
from triplefx.runtime.pipeline import HostPipeline, Infer, infer
from triplefx.runtime.request_queue import Request, RequestQueue
from triplefx.runtime.workers import Task, WorkerPool

FLUSH = object()  # as an item: the source is about to block, so yield all results first
HOST_THREADS = 2  # one preprocesses or postprocesses while the other's batches run
REQUEST_CHUNK_BATCHES = 2  # a chunk of requests holds about this many batches
CHARACTERS_PER_TOKEN = 4
CORES_PER_CPU_WORKER = 8  # on a CPU, host work is a small share of the whole


class Scheduler:
    def __init__(self, pipeline: HostPipeline, backend: Backend, core_count: int) -> None:
        self.pipeline, self.backend, self.head = pipeline, backend, create_head(pipeline.spec)
        count = core_count // CORES_PER_CPU_WORKER if backend.device == "cpu" else core_count
        self.process_count = count if count > 1 else 0
        self.on_request_chunk: Callable[[int], object] = lambda block_count: None
        self.is_closed = False
        self._create_pools()

    def run(self, texts: Iterable[str], logit_thresholds: np.ndarray) -> Extraction:
        """Extract on the calling thread. Batches run concurrently."""
        return self.pipeline.extract(texts, self._bind_infer(logit_thresholds))

    def map(
        self,
        task: Task,
        items: Iterable[Any],
        logit_thresholds: np.ndarray,
        use_processes: bool = False,
    ) -> Iterator[Any]:
        """Yield `task(item, extract)` for each item, in order, with a bounded number in flight.

        If `items` raises, the results of the items before the error are yielded first.
        """
        bound_infer = self._bind_infer(logit_thresholds)
        use_processes = use_processes and self.process_count > 0
        run_task: Callable[[Any], Any] = (
            partial(self.workers.run, task, bound_infer)
            if use_processes
            else lambda item: task(item, partial(self.pipeline.extract, infer=bound_infer))
        )
        thread_count = self.process_count if use_processes else HOST_THREADS
        max_in_flight = 2 * thread_count if use_processes else thread_count
        in_flight: deque[Future[Any]] = deque()
        source, error = iter(items), None
        executor = ThreadPoolExecutor(thread_count, "triplefx-host")
        try:
            while True:
                try:
                    item = next(source)
                except Exception as raised:
                    error = None if isinstance(raised, StopIteration) else raised
                    break
                if item is not FLUSH:
                    in_flight.append(executor.submit(run_task, item))
                if use_processes and len(in_flight) > HOST_THREADS:  # a small job needs none
                    self.workers.start()
                while len(in_flight) >= (1 if item is FLUSH else max_in_flight):
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)
        if error:
            raise error

    def submit(self, texts: Sequence[str], logit_thresholds: np.ndarray) -> Future[Extraction]:
        """Extract in chunks that are shared with concurrent requests that have the same
        `logit_thresholds` object. Cancelling the future drops the rest of the work."""
        self._check_usable()
        request = Request(self.pipeline.split_texts(texts), logit_thresholds)
        self.requests.put(request)
        self.executor.submit(self._serve_requests)
        return request.future

    def close(self) -> None:
        was_closed, self.is_closed = self.is_closed, True
        if not was_closed and self.process_id == os.getpid():
            self.executor.shutdown()
            self.workers.close()
            self.backend.close()

    def _create_pools(self) -> None:
        """Their threads and processes start on first use."""
        self.process_id, self.requests = os.getpid(), RequestQueue()
        self.executor = ThreadPoolExecutor(self.backend.concurrency, "triplefx-infer")
        self.workers = WorkerPool(self.pipeline, self.process_count)

    def _check_usable(self) -> None:
        if self.is_closed:
            raise TfxError("this Extractor is closed. Load another one.")
        if self.process_id != os.getpid():  # threads do not survive a fork
            self._create_pools()

    def _bind_infer(self, logit_thresholds: np.ndarray) -> Infer:
        self._check_usable()
        return partial(infer, self.head, self.backend, logit_thresholds, self.executor.map)

    def _serve_requests(self) -> None:
        limit = REQUEST_CHUNK_BATCHES * self.backend.policy.batch_tokens * CHARACTERS_PER_TOKEN
        while (chunk := self.requests.take(limit)).blocks:
            thresholds = chunk.requests[0].logit_thresholds
            try:
                self.on_request_chunk(len(chunk.blocks))
                infer_here = partial(infer, self.head, self.backend, thresholds, map)
                self.requests.finish(chunk, self.pipeline.run(chunk.blocks, infer_here))
            except Exception as error:
                self.requests.fail(chunk.requests, error)
