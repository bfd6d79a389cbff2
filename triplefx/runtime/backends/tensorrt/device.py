"""A CUDA stream with named buffers, through `cuda.core`, which frees them with their objects."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from triplefx.errors import TfxError
from triplefx.stage import BatchTooLarge

MIN_BUFFER_BYTES = 1 << 16


class DeviceStream:
    def __init__(self, cuda: Any, device_index: int) -> None:
        self.cuda = cuda
        with self._translate_errors():
            self.device = cuda.Device(device_index)
            self.device.set_current()
            self.stream = self.device.create_stream()
        self.handle = int(self.stream.handle)
        self.buffers: dict[str, Any] = {}
        self.mirrors: dict[str, Any] = {}  # in pinned host memory
        self.generation = 0  # it changes when a buffer moves

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the calling thread's GPU, for a block that calls the other methods."""
        with self._translate_errors():
            self.device.set_current()
            yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self.cuda.CUDAOutOfMemoryError as error:
            raise BatchTooLarge from error
        except self.cuda.CUDAError as error:
            raise TfxError(f"CUDA failed: {error} Run `tfx info`.") from error

    def reserve(self, name: str, size: int, is_mirrored: bool = False) -> int:
        """Grow a buffer to at least `size` bytes, which discards its content. Returns its size."""
        if name not in self.buffers or self.buffers[name].size < size:
            if self.buffers.pop(name, None) is not None:
                self.generation += 1
            size = 1 << (max(size, MIN_BUFFER_BYTES) - 1).bit_length()
            if is_mirrored:
                self.mirrors[name] = self.cuda.LegacyPinnedMemoryResource().allocate(size)
            self.buffers[name] = self.device.allocate(size, stream=self.stream)
        return int(self.buffers[name].size)

    def get_address(self, name: str) -> int:
        return int(self.buffers[name].handle)

    def upload(self, name: str, array: np.ndarray) -> None:
        self._view_mirror(name, array.shape, array.dtype)[...] = array
        self._copy(self.mirrors[name], self.buffers[name], array.nbytes)

    def download(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """A view that is filled at the next `synchronize`."""
        view = self._view_mirror(name, shape, dtype)
        self._copy(self.buffers[name], self.mirrors[name], view.nbytes)
        return view

    def synchronize(self) -> None:
        self.stream.sync()

    def capture(self, enqueue: Callable[[], bool]) -> Any:
        """A CUDA graph of what `enqueue` launches, or None if that cannot be captured."""
        builder = self.stream.create_graph_builder().begin_building("thread_local")
        is_enqueued = enqueue()
        try:
            builder.end_building()
        except self.cuda.CUDAError:
            return None
        return builder.complete() if is_enqueued else None

    def launch(self, graph: Any) -> None:
        graph.launch(self.stream)

    def _view_mirror(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        mirror = self.mirrors[name]
        memory: Any = (ctypes.c_uint8 * mirror.size).from_address(int(mirror.handle))
        return np.ndarray(shape, dtype, memory)

    def _copy(self, source: Any, target: Any, size: int) -> None:
        source, target = (self.cuda.Buffer.from_handle(b.handle, size) for b in (source, target))
        target.copy_from(source, stream=self.stream)
