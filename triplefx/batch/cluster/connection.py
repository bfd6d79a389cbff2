"""Starting or joining Ray, without its telemetry."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from triplefx.batch.cluster.metadata_patch import disable_metadata_queries
from triplefx.errors import TfxError
from triplefx.machine import get_cpu_count


@contextmanager
def connect_to_ray(address: str | None) -> Iterator[Any]:
    """Ray, joined at `address`, or started on the loopback interface. It reports to nobody."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # failures reach us as exceptions
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: loopback only
    import ray

    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address is None:
            with disable_metadata_queries():
                ray.init("local", num_cpus=get_cpu_count(), include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError) as error:
        raise TfxError(f"cannot reach Ray at {address}: {error} Check `ray_address`.") from error
    try:
        yield ray
    finally:
        ray.shutdown()
