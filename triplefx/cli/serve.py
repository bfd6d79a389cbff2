"""tfx serve"""

import gc
import ipaddress
import os
import socket
import sys
from argparse import Namespace
from contextlib import suppress

from triplefx.cli.model import load_extractor
from triplefx.cli.output import logger
from triplefx.errors import TfxError, UsageError, import_optional

for module in ("fastapi", "uvicorn", "prometheus_client"):
    import_optional(module, "serve", "tfx serve")

from triplefx.server.admission import AdmissionController  # noqa: E402
from triplefx.server.app import create_app  # noqa: E402
from triplefx.server.connections import HttpServer  # noqa: E402
from triplefx.server.origins import OriginPolicy, parse_hostname  # noqa: E402


def run(options: Namespace) -> None:
    api_key = os.environ.get("TFX_API_KEY") if options.api_key is None else options.api_key
    if api_key == "":  # usually an unset shell variable, which must not disable authentication
        raise TfxError("the API key is empty. Give one, or unset TFX_API_KEY and drop --api-key.")
    allowed_hosts = _parse_allowed_hosts(options.allowed_host)
    with _open_listener(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(host).is_loopback
        # DNS rebinding defeats only a server that relies on the loopback interface for protection.
        checks_host = bool(allowed_hosts) or (is_loopback and not api_key)
        origin_policy = OriginPolicy(allowed_hosts, checks_host)
        admission = AdmissionController(
            api_key, int(options.max_body_mb * 1e6), options.max_requests
        )
        server = HttpServer(
            create_app(load_extractor(options), admission, origin_policy), admission
        )
        gc.freeze()
        sys.setswitchinterval(1e-4)  # otherwise inference threads wait for the event loop's GIL
        if not api_key and not is_loopback:
            logger.info("tfx: warning: anyone who can reach this port can use it. Set TFX_API_KEY.")
        logger.info(f"tfx: serving on http://{f'[{host}]' if ':' in host else host}:{port}")
        with suppress(KeyboardInterrupt):  # Uvicorn raises it after the accepted requests finish
            server.run([listener])


def _parse_allowed_hosts(values: list[str]) -> frozenset[str]:
    for value in values:
        if not parse_hostname(value) or any(character in value for character in "*, "):
            raise UsageError(
                f"--allowed-host takes one host name, such as tfx.example.com, not {value!r}. "
                "Repeat the option for more."
            )
    return frozenset(map(parse_hostname, values))


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise TfxError(
            f"cannot listen on {host}, port {port}: {error.strerror}. "
            "Give another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
