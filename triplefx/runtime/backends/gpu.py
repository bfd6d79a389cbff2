"""What the GPU back ends share: few shapes, large batches, and several batches in flight."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import LifoQueue

from triplefx.errors import TfxError
from triplefx.runtime.backends.base import Backend, BatchPolicy
from triplefx.runtime.heads.base import LENGTH_STEP
from triplefx.stage import MAX_BATCH_TOKENS, Session, Stage

CHUNK_CHARACTERS = 1 << 18  # about 2,000 sentences


class GpuBackend(Backend):
    """Each session has its own stream, so one's copies and decoding overlap another's compute."""

    concurrency = 3

    def __init__(
        self,
        stages: Iterable[Stage],
        precision: str,
        device_index: int,
        create_session: Callable[[], Session],
    ) -> None:
        self.precision, self.device = precision, f"cuda:{device_index}"
        self.policy = BatchPolicy(MAX_BATCH_TOKENS, CHUNK_CHARACTERS, LENGTH_STEP)
        self.has_fused_stages = any(stage.is_fused for stage in stages)
        self.process_id = os.getpid()
        # LIFO, so that a single caller always gets the session whose CUDA graphs are captured.
        self.sessions: LifoQueue[Session] = LifoQueue()
        for _ in range(self.concurrency):
            self.sessions.put(create_session())

    @contextmanager
    def acquire_session(self) -> Iterator[Session]:
        if os.getpid() != self.process_id:
            raise TfxError(
                "a GPU cannot be used after a fork. Start processes with the 'spawn' method, "
                "and load an Extractor in each."
            )
        session = self.sessions.get()
        try:
            yield session
        finally:
            self.sessions.put(session)

    def close(self) -> None:
        while not self.sessions.empty():
            self.sessions.get()
