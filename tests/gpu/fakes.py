"""Fakes of `cuda.core` and of TensorRT's runtime, for machines without a GPU.

They enforce the rules that the back end could break: profiles, addresses, buffer sizes, copies
that complete only at a synchronisation, and failure by return value. ONNX Runtime executes the
real graph. A member that they do not implement raises AttributeError.
"""

import ctypes
import json
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from triplefx.runtime.backends.onnx.cpu import CPU_PROVIDERS, open_graph
from triplefx.runtime.backends.tensorrt.engines import get_profile_shapes


class CUDAError(Exception):
    pass


class CUDAOutOfMemoryError(CUDAError):
    pass


class Buffer:
    allocations = weakref.WeakValueDictionary()  # by address

    def __init__(self, memory):
        self._memory = memory

    @property
    def handle(self):
        return self._memory.ctypes.data

    @property
    def size(self):
        return len(self._memory)

    @staticmethod
    def from_handle(ptr, size):
        assert size <= Buffer.allocations[ptr].size
        return Buffer(Buffer.allocations[ptr]._memory[:size])

    def copy_from(self, src, *, stream):
        assert src.size == self.size
        stream._enqueue(lambda: ctypes.memmove(self.handle, src.handle, self.size))


def allocate_buffer(size):
    buffer = Buffer(np.empty(size, np.uint8))
    Buffer.allocations[buffer.handle] = buffer
    return buffer


class LegacyPinnedMemoryResource:
    def allocate(self, size):
        return allocate_buffer(size)


class Graph:
    def __init__(self, operations):
        self._operations = operations

    def launch(self, stream):
        stream._machine.graph_launch_count += 1
        stream._pending += self._operations


class GraphBuilder:
    def __init__(self, stream):
        self._stream = stream

    def begin_building(self, mode):
        self._stream._captured = []
        return self

    def end_building(self):
        self._operations, self._stream._captured = self._stream._captured, None
        return self

    def complete(self):
        return Graph(self._operations)


class Stream:
    def __init__(self, machine):
        self._machine, self._pending, self._captured = machine, [], None
        machine.streams[self.handle] = self

    @property
    def handle(self):
        return id(self)

    def _enqueue(self, operation):
        (self._pending if self._captured is None else self._captured).append(operation)

    def sync(self):
        assert self._captured is None
        while self._pending:
            self._pending.pop(0)()

    def create_graph_builder(self):
        return GraphBuilder(self)


class Device:
    def __init__(self, machine):
        self._machine = machine

    def set_current(self):
        pass

    def create_stream(self):
        return Stream(self._machine)

    def allocate(self, size, *, stream):
        if size > self._machine.max_allocation:
            raise CUDAOutOfMemoryError
        return allocate_buffer(size)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._profile = engine, engine._profiles[0]
        self._shapes, self._addresses = {}, {}
        self._scratch, self._has_run, self._is_captured = None, False, False

    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._profile, self._shapes, self._addresses = self._engine._profiles[profile_index], {}, {}
        return True

    def set_device_memory(self, memory, size):
        assert (
            Buffer.allocations[memory].size >= size >= self.update_device_memory_size_for_shapes()
        )
        self._scratch = memory

    def update_device_memory_size_for_shapes(self):
        return 100 * int(np.prod(self._shapes.get("input_ids", 1)))

    def set_input_shape(self, name, shape):
        assert not self._is_captured, "a captured context must not change"
        minimum, _, maximum = self._profile[name]
        self._shapes[name] = shape
        return all(a <= b <= c for a, b, c in zip(minimum, shape, maximum, strict=True))

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory in Buffer.allocations

    def execute_async_v3(self, stream_handle):
        engine, machine = self._engine, self._engine._machine
        stream, shapes = machine.streams[stream_handle], dict(self._shapes)
        if stream._captured is not None:
            assert self._has_run, "one enqueue must come before a capture"
            self._is_captured = True
        is_bound = set(self._addresses) == {*self._profile, *engine._outputs}
        is_ready = is_bound and set(shapes) == set(self._profile) and self._scratch
        if not is_ready or shapes.get("input_ids", [0])[0] > machine.max_rows:
            return False
        # Weak references, so that a graph that outlives one of its buffers fails.
        buffers = {name: weakref.ref(Buffer.allocations[a]) for name, a in self._addresses.items()}
        scratch = weakref.ref(Buffer.allocations[self._scratch])

        def run():
            assert scratch()
            dtypes = {
                i.name: "i4" if "int32" in i.type else "f4" for i in engine._graph.get_inputs()
            }
            feeds = {n: np.ndarray(s, dtypes[n], buffers[n]()._memory) for n, s in shapes.items()}
            values = engine._graph.run(engine._outputs, feeds)
            for name, value in zip(engine._outputs, values, strict=True):
                target = np.ndarray(value.shape, value.dtype, buffers[name]()._memory)
                target[...] = machine.corrupt(name, value)

        self._has_run = True
        stream._enqueue(run)
        return True


class ICudaEngine:
    def __init__(self, machine, plan):
        graph, weights, self._profiles, self._outputs = json.loads(plan)
        self._machine, self._graph = machine, open_graph(Path(graph), Path(weights), CPU_PROVIDERS)

    def create_execution_context(self, strategy):
        return IExecutionContext(self)


class FakeGpuMachine:
    """Tests set `max_rows`, `max_allocation` and `corrupt` to make it fail."""

    def __init__(self, lean):
        self.streams = weakref.WeakValueDictionary()
        self.build_count = self.graph_launch_count = 0
        self.max_rows, self.max_allocation = 1 << 20, 1 << 40
        self.corrupt = lambda name, value: value
        runtime = SimpleNamespace(deserialize_cuda_engine=lambda plan: ICudaEngine(self, plan))
        self.trt = SimpleNamespace(
            __version__=lean.__version__,
            Logger=lean.Logger,
            Runtime=lambda logger: runtime,
            ExecutionContextAllocationStrategy=lean.ExecutionContextAllocationStrategy,
        )
        self.cuda = SimpleNamespace(
            Device=lambda index: Device(self),
            Buffer=Buffer,
            LegacyPinnedMemoryResource=LegacyPinnedMemoryResource,
            CUDAError=CUDAError,
            CUDAOutOfMemoryError=CUDAOutOfMemoryError,
        )

    def build_engine(self, trt, logger, stage, graph, weights):
        self.build_count += 1
        plan = [str(graph), str(weights), get_profile_shapes(stage), list(stage.outputs)]
        return json.dumps(plan).encode()
