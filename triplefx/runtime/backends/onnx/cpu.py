"""ONNX Runtime on the CPU."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from triplefx.artifacts.bundle import SATURATION_TEST, Bundle
from triplefx.runtime.backends.base import Backend, BatchPolicy
from triplefx.stage import Session, Stage

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime as onnxruntime  # noqa: E402

onnxruntime.disable_telemetry_events()

FATAL_ONLY = 4
CPU_PROVIDERS = ["CPUExecutionProvider"]


def open_graph(
    graph: Path, weights: Path | None, providers: list[Any], avoid_saturation: bool = False
) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a thread for each batch beats a threaded run of one
    options.log_severity_level = FATAL_ONLY  # failures reach us as exceptions
    options.enable_mem_pattern = False  # it would keep a plan for every shape ever seen
    options.add_session_config_entry("session.x64quantprecision", str(int(avoid_saturation)))
    if weights:  # passed in memory, as ONNX Runtime refuses a symlink that leaves the directory
        content = np.memmap(weights, mode="r")
        options.add_external_initializers_from_files_in_memory(
            [weights.name], [content], [len(content)]
        )
    return onnxruntime.InferenceSession(
        graph.read_bytes(), options, providers, enable_fallback=False
    )


def open_graphs(
    bundle: Bundle,
    stages: list[Stage],
    precision: str,
    providers: list[Any],
    avoid_saturation: bool = False,
) -> dict[str, Any]:
    """An `InferenceSession` for each stage's name."""
    weights = bundle.verify_weights(precision)
    return {
        stage.name: open_graph(graph, weights, providers, avoid_saturation)
        for stage, graph in bundle.verify_graphs(stages, precision).items()
    }


def int8_saturates(bundle: Bundle) -> bool:
    """On x86 without VNNI, 8-bit products overflow silently. The exact kernels do not, but they
    are less than half as fast, so the CPU is tested and not guessed at."""
    session = open_graph(bundle.verify_file(SATURATION_TEST), None, CPU_PROVIDERS)
    (sums,) = session.run(None, {"integers": np.full((8, 64), 255, np.uint8)})
    return bool((sums != 64 * 255 * 127).any())


class OnnxCpuBackend(Backend):
    name = "cpu"

    def __init__(self, bundle: Bundle, stages: list[Stage], precision: str, threads: int) -> None:
        self.precision, self.concurrency, self.policy = precision, threads, BatchPolicy()
        avoid_saturation = precision == "int8" and int8_saturates(bundle)
        self.graphs = open_graphs(bundle, stages, precision, CPU_PROVIDERS, avoid_saturation)

    def acquire_session(self) -> AbstractContextManager[Session]:
        return nullcontext(self)

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        names = list(stage.outputs)
        return dict(zip(names, self.graphs[stage.name].run(names, inputs), strict=True))

    def close(self) -> None:
        self.graphs.clear()
