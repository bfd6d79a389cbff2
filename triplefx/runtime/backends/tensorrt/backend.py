"""Running TensorRT 10 or 11 directly, without PyTorch. `cuda` is the `cuda.core` module."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from triplefx.artifacts.bundle import Bundle
from triplefx.errors import TfxError
from triplefx.runtime.backends.gpu import GpuBackend
from triplefx.runtime.backends.tensorrt.device import DeviceStream
from triplefx.runtime.backends.tensorrt.engines import (
    build_engine,
    check_result,
    get_engine_path,
    get_profile_shapes,
    load_cached_engine,
    start_component,
)
from triplefx.stage import BatchTooLarge, Sizes, Stage

MIN_TENSORRT_VERSION = 10
SCRATCH = "scratch memory"  # the name of its buffer


@dataclass(frozen=True)
class DeviceTensor:
    """It is in the session's buffer of the tensor's name."""

    shape: tuple[int, ...]


def select_profile(stage: Stage, sizes: Sizes) -> int:
    for index, profile in enumerate(stage.profiles):
        if all(size <= profile.maximum[axis] for axis, size in sizes.items()):
            return index
    raise BatchTooLarge


class TensorRtSession:
    """A stream with its buffers. Its contexts run one at a time, so they share scratch memory."""

    def __init__(self, trt: Any, cuda: Any, device_index: int, engines: dict[str, Any]) -> None:
        self.trt, self.engines = trt, engines
        self.stream = DeviceStream(cuda, device_index)
        self.contexts: dict[Any, Any] = {}
        # Each is valid while the stream's buffers have not moved. None: capture failed.
        self.graphs: dict[Any, tuple[int, Any]] = {}

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        sizes, stream = stage.infer_sizes(stage.get_sizes(inputs)), self.stream
        profile = select_profile(stage, sizes)
        tensors = stage.inputs | stage.outputs
        shapes = {name: spec.get_shape(sizes) for name, spec in tensors.items()}
        with stream.activate():
            for name, spec in tensors.items():
                size = math.prod(shapes[name]) * np.dtype(spec.dtype).itemsize
                stream.reserve(name, size, is_mirrored=not spec.stays_on_device)
            for name, spec in stage.inputs.items():
                if not spec.stays_on_device:
                    stream.upload(name, np.asarray(inputs[name], spec.dtype))
            self._launch(stage, profile, {name: shapes[name] for name in stage.inputs})
            views = {
                name: stream.download(name, shapes[name], spec.dtype)
                for name, spec in stage.outputs.items()
                if not spec.stays_on_device
            }
            stream.synchronize()
        arrays = views if stage.is_fused else {name: view.copy() for name, view in views.items()}
        return {name: arrays.get(name, DeviceTensor(shapes[name])) for name in stage.outputs}

    def _launch(self, stage: Stage, profile: int, shapes: dict[str, tuple[int, ...]]) -> None:
        # In a small batch, launching kernels costs more than running them. A CUDA graph freezes
        # its context's shapes, so each small shape has a context of its own.
        stream, is_captured = self.stream, stage.is_capturable and profile == 0
        key = stage.name, profile, *(shapes.values() if is_captured else ())
        if key in self.graphs:
            generation, graph = self.graphs[key]
            if generation != stream.generation:
                del self.graphs[key], self.contexts[key]
            elif graph is not None:
                stream.launch(graph)
                return
        if key not in self.contexts:
            self.contexts[key] = self._create_context(stage, profile)
        context = self.contexts[key]
        for name, shape in shapes.items():
            check_result(context.set_input_shape(name, shape), f"set the shape of {name}")
        for name in stage.inputs | stage.outputs:
            check_result(context.set_tensor_address(name, stream.get_address(name)), f"bind {name}")
        size = stream.reserve(SCRATCH, context.update_device_memory_size_for_shapes())
        context.set_device_memory(stream.get_address(SCRATCH), size)
        enqueue = partial(context.execute_async_v3, stream.handle)
        if not enqueue():
            if is_captured:
                check_result(False, "run a batch")
            raise BatchTooLarge  # TensorRT gives no reason; a smaller batch will tell
        if is_captured and key not in self.graphs:
            self.graphs[key] = stream.generation, stream.capture(enqueue)

    def _create_context(self, stage: Stage, profile: int) -> Any:
        strategy = self.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = self.engines[stage.name].create_execution_context(strategy)
        if context is None and profile:
            raise BatchTooLarge
        check_result(context, "create an execution context")
        is_selected = context.set_optimization_profile_async(profile, self.stream.handle)
        check_result(is_selected, "select an optimisation profile")
        return context


class TensorRtBackend(GpuBackend):
    name = "tensorrt"

    def __init__(
        self,
        trt: Any,
        cuda: Any,
        bundle: Bundle,
        stages: list[Stage],
        precision: str,
        device_index: int,
        gpu_name: str,
    ) -> None:
        if int(trt.__version__.split(".")[0]) < MIN_TENSORRT_VERSION:
            raise TfxError(f"TensorRT {trt.__version__} is too old. Run: pip install -U tensorrt")
        self.logger = trt.Logger(trt.Logger.ERROR)
        self.engine_paths, engines = [], {}
        weights, graphs = bundle.verify_weights(precision), bundle.verify_graphs(stages, precision)
        with DeviceStream(cuda, device_index).activate():
            self.runtime = start_component(trt.Runtime, self.logger)  # it outlives its engines
            for stage, graph in graphs.items():
                identity = bundle.manifest["fingerprint"], graph.name, get_profile_shapes(stage)
                path = get_engine_path(*identity, gpu_name, trt.__version__)
                build = partial(build_engine, trt, self.logger, stage, graph, weights)
                load = self.runtime.deserialize_cuda_engine
                engines[stage.name] = load_cached_engine(path, build, load)
                self.engine_paths.append(path)
        create_session = partial(TensorRtSession, trt, cuda, device_index, engines)
        super().__init__(graphs, precision, device_index, create_session)
