"""PyTorch on a GPU, with pinned copies and CUDA graphs."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from triplefx.model.encoder import Model
from triplefx.runtime.backends.gpu import GpuBackend
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.stage import BatchTooLarge, Stage

CAPTURE_LOCK = threading.Lock()  # PyTorch allows one capture at a time
# A captured graph keeps its outputs allocated, so a plain stage with large ones is run eagerly.
MAX_CAPTURED_OUTPUT_VALUES = 1 << 19


def round_up_rows(row_count: int) -> int:
    """Up to 1, 2, 3, 4, 6, 8, 12, 16 and so on, which bounds the number of captured graphs."""
    step = 1 << max(0, (row_count - 1).bit_length() - 2)
    return row_count + -row_count % step


@dataclass(frozen=True)
class CapturedStage:
    """A CUDA graph that includes its copies from and to pinned memory."""

    graph: torch.cuda.CUDAGraph
    inputs: dict[str, np.ndarray]
    outputs: dict[str, Any]  # pinned arrays, and tensors that stay on the device


class TorchCudaSession:
    def __init__(self, eager: TorchBackend) -> None:
        self.eager = eager
        self.stream = torch.cuda.Stream(eager.device)
        self.memory_pool = torch.cuda.graph_pool_handle()  # shared: the graphs run one at a time
        self.captured: dict[Any, CapturedStage] = {}

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        with torch.cuda.stream(self.stream):
            if stage.is_capturable and (captured := self._get_captured(stage, inputs)):
                return self._replay(stage, captured, inputs)
            outputs = {
                name: tensor if spec.stays_on_device else tensor.to("cpu", non_blocking=True)
                for name, tensor in self.eager.run_on_device(stage, inputs).items()
                for spec in [stage.outputs[name]]
            }
            self.stream.synchronize()
        return {name: value.numpy() if value.is_cpu else value for name, value in outputs.items()}

    def _get_captured(self, stage: Stage, inputs: dict[str, Any]) -> CapturedStage | None:
        sizes = stage.get_sizes(inputs)
        sizes["batch"] = round_up_rows(sizes["batch"])
        key = stage.name, *sizes.values()
        if key not in self.captured:
            sizes = stage.infer_sizes(sizes)
            values = sum(np.prod(spec.get_shape(sizes)) for spec in stage.outputs.values())
            if values > MAX_CAPTURED_OUTPUT_VALUES and not stage.is_fused:
                return None
            try:
                self.captured[key] = self._capture(stage, sizes)
            except torch.OutOfMemoryError as error:
                raise BatchTooLarge from error
        return self.captured[key]

    def _capture(self, stage: Stage, sizes: dict[str, int]) -> CapturedStage:
        pinned = {
            name: torch.from_numpy(np.zeros(spec.get_shape(sizes), spec.dtype)).pin_memory()
            for name, spec in (stage.inputs | stage.outputs).items()
            if not spec.stays_on_device
        }

        def enqueue() -> dict[str, Tensor]:
            inputs = {n: pinned[n].to(self.eager.device, non_blocking=True) for n in stage.inputs}
            outputs = self.eager.run_on_device(stage, inputs)
            for name in outputs.keys() & pinned.keys():
                pinned[name].copy_(outputs[name], non_blocking=True)
            return outputs

        graph = torch.cuda.CUDAGraph()
        with CAPTURE_LOCK:
            enqueue()  # libraries initialise themselves outside the capture
            self.stream.synchronize()
            # `torch.cuda.graph` would also synchronise the device and empty the allocator's cache.
            graph.capture_begin(self.memory_pool, capture_error_mode="thread_local")
            try:
                on_device = enqueue()
            finally:
                graph.capture_end()
        outputs = {n: pinned[n].numpy() if n in pinned else on_device[n] for n in stage.outputs}
        return CapturedStage(graph, {name: pinned[name].numpy() for name in stage.inputs}, outputs)

    def _replay(
        self, stage: Stage, captured: CapturedStage, inputs: dict[str, Any]
    ) -> dict[str, Any]:
        for name, array in inputs.items():
            captured.inputs[name][: len(array)] = array
            captured.inputs[name][len(array) :] = 0
        captured.graph.replay()
        self.stream.synchronize()
        row_count = stage.get_sizes(inputs)["batch"]
        return {
            name: value
            if stage.outputs[name].stays_on_device
            else np.array(value[:row_count], copy=not stage.is_fused)
            for name, value in captured.outputs.items()
        }


class TorchCudaBackend(GpuBackend):
    name = "torch"

    def __init__(
        self, model: Model, stages: list[Stage], precision: str, device_index: int
    ) -> None:
        eager = TorchBackend(model.to(torch.device("cuda", device_index)), precision)
        torch.cuda.synchronize(device_index)  # the sessions' streams do not wait for the weights
        super().__init__(stages, precision, device_index, lambda: TorchCudaSession(eager))
