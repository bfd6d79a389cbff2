"""Building and caching TensorRT engines. `trt` is the TensorRT or TensorRT-RTX module."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from triplefx.errors import TfxError
from triplefx.files import append_suffix, atomic_write
from triplefx.stage import Stage

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 15
MIN_DRIVER_VERSION = 580  # for CUDA 13, which the `tensorrt` package is built for
REMEDY = 'Run `tfx info`, or use `backend="cuda"` or `backend="torch"`.'

Shape = tuple[int, ...]


def get_profile_shapes(stage: Stage) -> list[dict[str, list[Shape]]]:
    """For each profile, each input's minimum, optimal and maximum shape."""
    return [
        {
            name: [spec.get_shape(sizes) for sizes in (minimum, profile.optimal, profile.maximum)]
            for name, spec in stage.inputs.items()
        }
        for profile in stage.profiles
        for minimum in [{**dict.fromkeys(profile.maximum, 1), **(profile.minimum or {})}]
    ]


def check_result[Result](result: Result | None, action: str) -> Result:
    """TensorRT reports failure by returning False or None, and logs the reason."""
    if result is None or result is False:  # an empty network is falsy too
        raise TfxError(f"TensorRT could not {action}; its log above says why. {REMEDY}")
    return result


def start_component(constructor: Callable[[Any], Any], trt_logger: Any) -> Any:
    """A `Runtime` or `Builder`. Where CUDA cannot start, their constructors raise TypeError."""
    try:
        return constructor(trt_logger)
    except TypeError as error:
        raise TfxError(
            "TensorRT could not start CUDA; its log above says why. Its CUDA 13 build needs "
            f"NVIDIA driver {MIN_DRIVER_VERSION} or later. {REMEDY}"
        ) from error


def build_engine(trt: Any, trt_logger: Any, stage: Stage, graph: Path, weights: Path) -> bytes:
    builder = start_component(trt.Builder, trt_logger)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = check_result(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, trt_logger)
    is_parsed = parser.parse(graph.read_bytes(), str(weights))
    errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
    check_result(is_parsed, f"read {graph} ({errors})")
    for output in [network.get_output(index) for index in range(network.num_outputs)]:
        if output.name not in stage.outputs:  # attention scores would undo fused attention
            network.unmark_output(output)
    config = check_result(builder.create_builder_config(), "configure its builder")
    config.clear_flag(trt.BuilderFlag.TF32)  # FP32 in the graph means FP32
    for shapes in get_profile_shapes(stage):
        profile = builder.create_optimization_profile()
        for name, limits in shapes.items():
            profile.set_shape(name, *limits)
        check_result(bool(profile), "accept an optimisation profile")
        check_result(config.add_optimization_profile(profile) >= 0, "add an optimisation profile")
    return bytes(check_result(builder.build_serialized_network(network, config), f"build {graph}"))


def get_engine_path(*identity: object) -> Path:
    """The cache file for an engine, given everything that the engine depends on."""
    directory = Path(os.environ.get("TFX_CACHE") or user_cache_path("triplefx"))
    return directory / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.engine"


def load_cached_engine(path: Path, build: Callable[[], bytes], load: Callable[[bytes], Any]) -> Any:
    """Load the engine at `path`. If it is absent or damaged, one process builds it."""
    if (engine := _load_engine(path, load)) is not None:  # no lock, so a read-only cache works
        return engine
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _log_progress(), FileLock(append_suffix(path, ".lock")):
            if (engine := _load_engine(path, load)) is None:
                plan = build()
                engine = check_result(load(plan), "load the engine that it built")
                with atomic_write(path) as file:
                    file.write(hashlib.sha256(plan).digest())
                    file.write(plan)
    except OSError as error:
        raise TfxError(
            f"cannot cache engines in {path.parent}: {error.strerror}. "
            "Set TFX_CACHE to a writable directory."
        ) from error
    return engine


def _load_engine(path: Path, load: Callable[[bytes], Any]) -> Any:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        digest, plan = file.read(32), file.read()
    return load(plan) if hashlib.sha256(plan).digest() == digest else None


@contextmanager
def _log_progress() -> Iterator[None]:
    done, started = threading.Event(), time.monotonic()

    def log_periodically() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            logger.info("still building, after %.0f s", time.monotonic() - started)

    logger.info("building a TensorRT engine for this GPU. It is cached for later runs")
    threading.Thread(target=log_periodically, daemon=True).start()
    try:
        yield
    finally:
        done.set()
