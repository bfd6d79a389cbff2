"""Worker processes for host work. A worker runs a task, and sends its batches to the parent,
which owns the device."""

import gc
import multiprocessing
import multiprocessing.resource_tracker
import pickle
import signal
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from triplefx.errors import TfxError
from triplefx.machine import configure_allocator
from triplefx.runtime.extraction import Extraction
from triplefx.runtime.pipeline import HostPipeline, Infer
from triplefx.runtime.predictions import NO_PREDICTIONS, Predictions
from triplefx.samples import SENTENCES
from triplefx.text.windows import Batch

Extract = Callable[[Iterable[str]], Extraction]
Task = Callable[[Any, Extract], Any]  # it must be picklable, as must its argument and result

INFER, RESULT, ERROR = range(3)
SOCKET_BUFFER_BYTES = 1 << 22
DISCONNECTED = (EOFError, ConnectionError, pickle.UnpicklingError)


class Channel:
    """Pickles over a socket. `multiprocessing.Pipe` copies a large message several more times."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        self.connection, self.reader = connection, connection.makefile("rb")

    def send(self, message: Any) -> None:
        self.connection.sendall(pickle.dumps(message, 5))

    def receive(self) -> Any:
        return pickle.load(self.reader)

    def close(self) -> None:
        self.reader.close()
        self.connection.close()


class WorkerProcess:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy CUDA's state
        connection, child_connection = socket.socketpair()
        self.channel = Channel(connection)
        self.process = context.Process(target=_serve_tasks, args=[child_connection], daemon=True)
        self.process.start()
        child_connection.close()

    def run(self, message: Any, infer: Infer) -> Any:
        """Send `message`, and answer the worker's batches until it has the result."""
        while True:
            try:
                self.channel.send(message)
                kind, value = self.channel.receive()
            except DISCONNECTED:
                self.process.join()
                raise TfxError(
                    f"a worker process died with exit code {self.process.exitcode}. If the "
                    "machine ran out of memory, lower `threads`."
                ) from None
            if kind == RESULT:
                return value
            if kind == ERROR:
                raise value
            try:
                message = infer(value)
            except Exception as error:  # the worker raises it in its task, and stays usable
                message = error


class WorkerPool:
    """Processes start in the background. Until the first is ready, tasks run in this process."""

    def __init__(self, pipeline: HostPipeline, process_count: int) -> None:
        self.pipeline, self.process_count = pipeline, process_count
        self.workers: list[WorkerProcess] = []
        self.starters: list[threading.Thread] = []
        self.is_ready, self.is_closed = False, False
        self.lock = threading.Lock()
        self.idle: SimpleQueue[WorkerProcess | None] = SimpleQueue()  # None is this process
        self.idle.put(None)

    def start(self) -> None:
        with self.lock:
            while len(self.starters) < self.process_count:
                self.starters.append(threading.Thread(target=self._start_worker, daemon=True))
                self.starters[-1].start()

    def wait_until_ready(self) -> None:
        self.start()
        for thread in self.starters:
            thread.join()

    def run(self, task: Task, infer: Infer, item: Any) -> Any:
        worker = self.idle.get()
        if worker is None and self.is_ready:  # from here on, this process only feeds the device
            worker = self.idle.get()
        try:
            if worker is None:
                return task(item, partial(self.pipeline.extract, infer=infer))
            return worker.run((task, item), infer)
        finally:
            self.idle.put(worker)

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
        for worker in self.workers:
            worker.process.kill()
        for thread in self.starters:
            thread.join()
        for worker in self.workers:
            worker.process.join()
            worker.channel.close()

    def _start_worker(self) -> None:
        if hasattr(signal, "pthread_sigmask"):  # the worker inherits it: Ctrl-C is for the parent
            multiprocessing.resource_tracker.ensure_running()  # which would undo the mask
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with self.lock:
            if self.is_closed:
                return
            self.workers.append(worker := WorkerProcess())
        with suppress(TfxError):  # a dead worker is reported by the first task that it is given
            worker.run(self.pipeline, lambda _: NO_PREDICTIONS)
        self.idle.put(worker)
        self.is_ready = True


def _serve_tasks(connection: socket.socket) -> None:
    configure_allocator()
    channel = Channel(connection)

    def infer_in_parent(batches: list[Batch]) -> Predictions:
        channel.send((INFER, batches))
        reply: Predictions | Exception = channel.receive()
        if isinstance(reply, Exception):
            raise reply
        return reply

    with suppress(*DISCONNECTED):  # the parent has gone
        extract = partial(channel.receive().extract, infer=infer_in_parent)
        extract(SENTENCES[:1])  # loads the compiled kernels
        gc.freeze()
        channel.send((RESULT, None))
        while True:
            task, item = channel.receive()
            try:
                reply = RESULT, task(item, extract)
            except Exception as error:
                reply = ERROR, error
            channel.send(reply)
