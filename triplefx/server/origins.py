"""Keeping other sites' pages from using the server through a user's browser.

The Origin check stops cross-site requests. The Host check stops DNS rebinding, in which a site
points its own name at this machine, so that its requests count as same-origin.
"""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from triplefx.server.schema import RequestError


@dataclass(frozen=True)
class OriginPolicy:
    allowed_hosts: frozenset[str] = frozenset()  # as `parse_hostname` returns them
    checks_host: bool = True

    def check_headers(self, headers: Headers) -> None:
        host, origin = headers.get("host"), headers.get("origin")
        if host and self.checks_host and not self._is_allowed_host(parse_hostname(host)):
            raise RequestError(
                403,
                f"the Host {host!r:.100} is not allowed. Use localhost or an IP address, "
                "or start the server with --allowed-host NAME.",
            )
        if origin and not (
            origin.partition("://")[2] == host
            # Only the browser can set this. It covers a proxy that rewrites Host.
            or headers.get("sec-fetch-site") == "same-origin"
            or parse_hostname(origin) in self.allowed_hosts
        ):
            raise RequestError(
                403,
                f"the Origin {origin!r:.100} is not allowed. If that site is yours, "
                "start the server with --allowed-host NAME.",
            )

    def _is_allowed_host(self, hostname: str) -> bool:
        return hostname in self.allowed_hosts or _is_exempt_from_dns(hostname)


def parse_hostname(address: str) -> str:
    """Return the lower-case host name of "NAME", "NAME:PORT" or a URL, or "" if it has none."""
    with suppress(ValueError):
        hostname = urlsplit(address if "://" in address else f"//{address}").hostname
        return (hostname or "").removesuffix(".")
    return ""


@lru_cache(64)
def _is_exempt_from_dns(hostname: str) -> bool:
    with suppress(ValueError):
        ipaddress.ip_address(hostname)
        return True
    return hostname.rpartition(".")[2] == "localhost"
