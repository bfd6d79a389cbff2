"""Ctrl-C at any moment. Native code may turn it into another error, and a callback may drop it."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

RETRY_SECONDS = 0.02

is_interrupted = threading.Event()


def install_handler() -> None:
    def on_interrupt(*_: Any) -> None:
        is_interrupted.set()
        raise KeyboardInterrupt

    def on_unraisable(unraisable: Any) -> None:
        if is_interrupted.is_set():
            threading.Timer(RETRY_SECONDS, _thread.interrupt_main).start()
        else:
            sys.__unraisablehook__(unraisable)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # not if it is ignored
        signal.signal(signal.SIGINT, on_interrupt)
        sys.unraisablehook = on_unraisable


@contextmanager
def restore_keyboard_interrupt() -> Iterator[None]:
    try:
        yield
    except Exception:
        if is_interrupted.is_set():
            raise KeyboardInterrupt from None
        raise
