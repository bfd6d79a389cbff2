"""Authentication and load limits, which apply before and while a request's body is read."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request

from triplefx.server.schema import RequestError

SMALL_BODY_BYTES = 16_384  # a body up to this size reserves no bytes
MAX_CONCURRENT_FULL_BODIES = 8
BODY_TIMEOUT_SECONDS = 60
MAX_REJECTIONS_PER_SECOND, MAX_REJECTION_DELAY_SECONDS = 300, 2.0


@dataclass
class _Reservation:
    byte_count: int = 0


@dataclass
class AdmissionController:
    api_key: str | None
    max_body_bytes: int
    max_requests: int
    request_count: int = 0
    reserved_bytes: int = 0
    _next_rejection_time: float = 0
    _body_timeouts: set[asyncio.Timeout] = field(default_factory=set)

    def reserve_rejection_delay(self, now: float) -> float:
        """Return the seconds to delay a 429, which bounds the CPU that instant retries use."""
        delay = min(MAX_REJECTION_DELAY_SECONDS, max(0, self._next_rejection_time - now))
        self._next_rejection_time = now + delay + 1 / MAX_REJECTIONS_PER_SECOND
        return delay

    def check_api_key(self, request: Request) -> None:
        if self.api_key:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            is_match = secrets.compare_digest(token.encode("latin-1"), self.api_key.encode())
            if scheme.lower() != "bearer" or not is_match:
                message = "the API key is missing or wrong. Send: Authorization: Bearer KEY"
                raise RequestError(401, message, {"WWW-Authenticate": "Bearer"})

    @asynccontextmanager
    async def admit_request(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the body. The request counts toward the limits until the context exits."""
        self.check_api_key(request)
        reservation = _Reservation()
        self.request_count += 1
        try:
            self._grow_reservation(reservation, int(request.headers.get("content-length", 0)))
            if self.request_count > self.max_requests:
                raise _create_overload_error()
            yield await self._read_body(request, reservation)
        finally:
            self.request_count -= 1
            self.reserved_bytes -= reservation.byte_count

    def advance_body_deadlines(self, deadline: float) -> None:
        """Make the bodies that are being read time out by `deadline`, in the event loop's time."""
        for timeout in self._body_timeouts:
            if not timeout.expired():
                timeout.reschedule(min(deadline, timeout.when() or deadline))

    async def _read_body(self, request: Request, reservation: _Reservation) -> bytes:
        body, timeout = bytearray(), asyncio.timeout(BODY_TIMEOUT_SECONDS)
        self._body_timeouts.add(timeout)
        try:
            async with timeout:
                async for chunk in request.stream():
                    body += chunk
                    self._grow_reservation(reservation, len(body))  # a chunked body has no length
        except (TimeoutError, ClientDisconnect):
            raise RequestError(408, "the body did not arrive in time. Send it again.") from None
        finally:
            self._body_timeouts.remove(timeout)
        return bytes(body)

    def _grow_reservation(self, reservation: _Reservation, body_bytes: int) -> None:
        if body_bytes > self.max_body_bytes:
            raise RequestError(
                413,
                f"the body is over {self.max_body_bytes:,} bytes. Send less text at once, "
                "or start the server with a higher --max-body-mb.",
            )
        if body_bytes > max(SMALL_BODY_BYTES, reservation.byte_count):
            total_bytes = self.reserved_bytes + body_bytes - reservation.byte_count
            if total_bytes > MAX_CONCURRENT_FULL_BODIES * self.max_body_bytes:
                raise _create_overload_error()
            self.reserved_bytes, reservation.byte_count = total_bytes, body_bytes


def _create_overload_error() -> RequestError:
    return RequestError(429, "the queue is full. Try again shortly.", {"Retry-After": "1"})
