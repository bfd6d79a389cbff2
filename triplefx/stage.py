"""A stage: one graph of a model, with all that a back end needs to know to run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

MAX_BATCH_TOKENS = 16_384  # the largest batch that GPU engines are built for

Axes = tuple[str | int, ...]  # a name is a dynamic axis
Sizes = Mapping[str, int]  # the size of each dynamic axis


@dataclass(frozen=True)
class TensorSpec:
    axes: Axes
    dtype: str = "float32"
    # If so, it is an opaque value that is valid only as an input in the same session.
    stays_on_device: bool = False

    def get_shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in self.axes)


@dataclass(frozen=True)
class ShapeProfile:
    """The sizes that an engine is tuned for, and the largest that it accepts. The minimum is 1,
    unless `minimum` has another."""

    optimal: Sizes
    maximum: Sizes
    minimum: Sizes | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    profiles: list[ShapeProfile]  # a batch takes the first that it fits
    # It has no loop, all its inputs come from the host, and rows of zeros may be appended along
    # the "batch" axis. A back end may then replay it as a CUDA graph.
    is_capturable: bool = False
    # A fusion of other stages, for GPUs. A bundle may lack it. Its outputs may be views of pinned
    # memory, which are valid only until the session runs a stage with an output of the same name.
    is_fused: bool = False

    def get_sizes(self, inputs: Mapping[str, Any]) -> dict[str, int]:
        return {
            axis: size
            for name, spec in self.inputs.items()
            for axis, size in zip(spec.axes, inputs[name].shape, strict=True)
            if isinstance(axis, str)
        }

    def infer_sizes(self, sizes: Sizes) -> dict[str, int]:
        """Add the one axis that an output can have and no input: a batch's tokens, flattened."""
        return (
            {"rows": sizes["batch"] * sizes["tokens"], **sizes} if "tokens" in sizes else {**sizes}
        )


class Session(Protocol):
    """Runs the stages of one batch: named arrays in, named arrays out."""

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]: ...


class BatchTooLarge(MemoryError):
    """The device is out of memory for this batch. The caller retries with half the rows."""
