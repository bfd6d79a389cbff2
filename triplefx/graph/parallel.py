"""An ordered map that moves to worker processes once the input has proved to be large."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from triplefx.errors import TfxError
from triplefx.machine import get_cpu_count

INLINE_TASK_COUNT = 16  # about as long as workers take to start
MAX_WORKERS = 4  # each takes over 100 MB

_worker_function: Callable[[Any], Any]


def map_in_order[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """`function`, the tasks and the results must be picklable."""
    tasks = iter(tasks)
    worker_count = min(get_cpu_count(), MAX_WORKERS)
    yield from map(function, islice(tasks, INLINE_TASK_COUNT if worker_count > 1 else None))
    if not (next_tasks := list(islice(tasks, 1))):
        return
    context = multiprocessing.get_context("spawn")  # DuckDB and Arrow have running threads
    executor = ProcessPoolExecutor(worker_count, context, _initialize_worker, (function,))
    try:
        with _block_interrupts():  # the first tasks start the workers, which inherit the mask
            results = executor.map(_run_task, chain(next_tasks, tasks), buffersize=3 * worker_count)
        yield from results
    except BrokenExecutor:
        raise TfxError("a worker process was killed. Check that there is free memory.") from None
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_task(task: Any) -> Any:
    return _worker_function(task)
