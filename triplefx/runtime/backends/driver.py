"""Finding the GPUs without importing any CUDA package."""

import ctypes
import re
import sys
from dataclasses import dataclass

from triplefx.errors import TfxError, UsageError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
NO_DEVICE = 100


@dataclass(frozen=True)
class Driver:
    cuda_version: str | None
    gpus: list[str]
    problem: str | None


def parse_gpu_index(device: str | None) -> int:
    match = re.fullmatch(r"cuda(?::(\d+))?", device or "cuda")
    if not match:
        raise UsageError(f"unknown device {device!r}. Give cpu, cuda or cuda:N.")
    return int(match[1] or 0)


def find_driver() -> Driver:
    try:
        cuda = ctypes.CDLL(LIBRARY)
    except OSError:
        return Driver(None, [], "no NVIDIA driver")
    number = ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(number))
    version = f"{number.value // 1000}.{number.value % 1000 // 10}"
    if status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(number)):
        problem = "no visible GPU" if status == NO_DEVICE else f"NVIDIA driver error {status}"
        return Driver(version, [], problem)
    gpus = []
    for index in range(number.value):
        name, device = ctypes.create_string_buffer(256), ctypes.c_int()
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        gpus.append(name.value.decode())
    return Driver(version, gpus, None if gpus else "no visible GPU")


def require_gpu(index: int) -> str:
    """The GPU's name."""
    driver = find_driver()
    if driver.problem:
        raise TfxError(
            f"{driver.problem}. Check that `nvidia-smi` lists a GPU (a container needs "
            '--gpus all, and CUDA_VISIBLE_DEVICES must not hide it), or use `backend="cpu"`.'
        )
    if index >= len(driver.gpus):
        raise TfxError(
            f"there is no cuda:{index}. Give `device` cuda:0 to cuda:{len(driver.gpus) - 1}."
        )
    return driver.gpus[index]
