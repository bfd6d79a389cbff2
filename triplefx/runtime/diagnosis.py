"""What is installed here, and what keeps each back end from running."""

from collections.abc import Callable
from dataclasses import asdict
from importlib import metadata
from typing import Any

from triplefx.errors import TfxError, import_optional
from triplefx.machine import get_cpu_count
from triplefx.runtime.backends.driver import find_driver, require_gpu
from triplefx.runtime.backends.onnx.cuda import check_cuda_build, describe_mixed_install
from triplefx.runtime.backends.selection import import_tensorrt

LIBRARIES = (
    "triplefx", "onnxruntime", "onnxruntime-gpu", "numba", "tokenizers",
    "torch", "transformers", "tensorrt", "cuda-core",
)  # fmt: skip


def describe_machine() -> dict[str, Any]:
    requirements: dict[str, list[Callable[[], object]]] = {
        "cpu": [],
        "torch": [lambda: import_optional("torch", "train", "the torch back end")],
        "cuda": [lambda: require_gpu(0), check_cuda_build],
        "tensorrt": [lambda: require_gpu(0), import_tensorrt],
    }
    return {
        "cores": get_cpu_count(),
        "driver": asdict(find_driver()),
        "libraries": {n: d.version for n in LIBRARIES for d in metadata.distributions(name=n)},
        "backend_problems": {
            name: [problem for check in checks if (problem := _run_check(check))]
            for name, checks in requirements.items()
        },
        "warning": describe_mixed_install(),
    }


def _run_check(check: Callable[[], object]) -> str | None:
    try:
        check()
    except TfxError as error:
        return str(error)
    return None
