"""The CPU count and the memory allocator."""

import ctypes
import math
import os
import platform
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def get_cpu_count(cgroup: Path = CGROUP) -> int:
    """The cores this process may use: its affinity, capped by the container's CPU quota."""
    # process_cpu_count is new in 3.13, and GPU images ship 3.12.
    cores = getattr(os, "process_cpu_count", os.cpu_count)() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():
            return max(1, min(cores, math.ceil(int(quota) / int(period))))
    return cores


def configure_allocator() -> None:
    """Have glibc reuse large blocks. A training step or a chunk of texts frees and allocates
    megabytes, and mapping them afresh takes up to a fifth of its time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 25)
