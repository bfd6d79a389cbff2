"""Running the app, with timeouts for stalled clients."""

import asyncio
import math
import socket
from typing import Any

import uvicorn
from fastapi import FastAPI

from triplefx.server.admission import AdmissionController

SEND_TIMEOUT_SECONDS = 60
SHUTDOWN_TIMEOUT_SECONDS = 5  # replaces the send and body timeouts after SIGTERM or SIGINT
POLL_INTERVAL_SECONDS = 0.5


class HttpServer(uvicorn.Server):
    """Uvicorn waits without limit for a client to read its response, and keeps it in memory.

    Its `timeout_graceful_shutdown` would also cancel accepted requests that are still running.
    """

    def __init__(self, app: FastAPI, admission: AdmissionController) -> None:
        super().__init__(
            uvicorn.Config(
                app, ws="none", access_log=False, log_level="warning", server_header=False
            )
        )
        self.admission = admission

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        monitor = asyncio.create_task(self._enforce_timeouts())
        try:
            await super().serve(sockets)
        finally:
            monitor.cancel()

    async def _enforce_timeouts(self) -> None:
        # For each connection: its unsent bytes, and the time at which that count last changed.
        progress: dict[Any, tuple[int, float]] = {}
        shutdown_deadline, timeout = math.inf, SEND_TIMEOUT_SECONDS
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            now = asyncio.get_running_loop().time()
            if self.should_exit:
                timeout = SHUTDOWN_TIMEOUT_SECONDS
                shutdown_deadline = min(shutdown_deadline, now + timeout)
                self.admission.advance_body_deadlines(shutdown_deadline)
            previous, progress = progress, {}
            for connection in list(self.server_state.connections):
                if unsent_bytes := connection.transport.get_write_buffer_size():
                    previous_bytes, change_time = previous.get(connection, (0, now))
                    if unsent_bytes != previous_bytes:
                        change_time = now
                    progress[connection] = unsent_bytes, change_time
                    if now - change_time >= timeout:
                        connection.transport.abort()
