"""Choosing a back end, and opening a model on it."""

from dataclasses import dataclass, replace
from types import ModuleType

from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.stored_model import StoredModel
from triplefx.errors import TfxError, UsageError, import_optional
from triplefx.machine import get_cpu_count
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.backends.driver import find_driver, parse_gpu_index, require_gpu
from triplefx.runtime.heads import create_head
from triplefx.runtime.probe import check_backend, record_probe
from triplefx.spec import BACKENDS
from triplefx.stage import BatchTooLarge
from triplefx.text.tokens import TextTokenizer

# What each back end can run, in order of preference.
PRECISIONS = {
    "tensorrt": ("fp16", "fp32"),
    "cuda": ("fp16", "fp32"),
    "torch": ("fp32", "bf16", "fp16"),
    "cpu": ("int8", "fp32", "fp16"),
}
GPU_BACKENDS = ("tensorrt", "cuda", "torch")


@dataclass(frozen=True)
class BackendOptions:
    backend: str = "auto"
    precision: str | None = None
    device: str | None = None
    threads: int | None = None


def get_default_precision(backend: str, device: str) -> str:
    return PRECISIONS[backend][0] if device == "cpu" else "fp16"


def open_backend(model: StoredModel, options: BackendOptions) -> tuple[Backend, list[str]]:
    """The back end, and why "auto" skipped each faster one."""
    if options.backend not in ("auto", *BACKENDS):
        raise UsageError(f"unknown back end {options.backend!r}. Give auto, {', '.join(BACKENDS)}.")
    if options.device not in (None, "cpu"):
        parse_gpu_index(options.device)
    if options.backend != "auto":
        backend, skip_reasons = _open_named(model, options), list[str]()
    elif isinstance(model, Bundle):
        backend, skip_reasons = _open_fastest(model, options)
    else:
        backend, skip_reasons = _open_named(model, replace(options, backend="torch")), []
    # Outside the search for a back end: wrong output is an error, not a reason to try the next.
    if backend.device != "cpu":
        check_backend(create_head(model.spec), backend, model.probe or _record_cpu_probe(model))
    return backend, skip_reasons


def import_tensorrt() -> list[ModuleType]:
    return [import_optional(name, "gpu", "TensorRT") for name in ("tensorrt", "cuda.core")]


def _open_fastest(model: Bundle, options: BackendOptions) -> tuple[Backend, list[str]]:
    on_cpu = replace(
        options, backend="torch" if options.precision == "bf16" else "cpu", device="cpu"
    )
    if options.device == "cpu" or (options.precision == "int8" and not options.device):
        return _open_named(model, on_cpu), []
    if not options.device and (problem := find_driver().problem):
        return _open_named(model, on_cpu), [f"not on a GPU: {problem}"]
    require_gpu(parse_gpu_index(options.device))
    reasons: list[str] = []
    for name in GPU_BACKENDS:
        on_gpu = replace(options, backend=name, device=options.device or "cuda")
        try:
            return _open_named(model, on_gpu), reasons
        except TfxError as error:
            reasons.append(f"not {name}: {error}")
    if options.device:
        raise TfxError("\n  ".join([f"no back end can use {options.device}:", *reasons]))
    return _open_named(model, on_cpu), reasons


def _open_named(model: StoredModel, options: BackendOptions) -> Backend:
    name = options.backend
    if options.precision not in (None, *PRECISIONS[name]):
        raise UsageError(
            f'`backend="{name}"` cannot run {options.precision}. '
            f"Give `precision` {' or '.join(PRECISIONS[name])}."
        )
    if name == "torch":
        return _open_torch(model, options)
    if options.device and (options.device == "cpu") != (name == "cpu"):
        raise UsageError(f'`backend="{name}"` cannot run on {options.device}. Drop one of the two.')
    if not isinstance(model, Bundle):
        raise TfxError(
            f'{model.path} is a checkpoint, which runs only on `backend="torch"`. '
            f"For {name}, first run: tfx export {model.path}"
        )
    stages = create_head(model.spec).stages
    precision = options.precision or get_default_precision(name, options.device or name)
    if name == "cpu":
        from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend

        stages = [stage for stage in stages if not stage.is_fused]
        return OnnxCpuBackend(model, stages, precision, options.threads or get_cpu_count())
    gpu_name = require_gpu(index := parse_gpu_index(options.device))
    if name == "cuda":
        from triplefx.runtime.backends.onnx.cuda import OnnxCudaBackend

        return OnnxCudaBackend(model, stages, precision, index)
    from triplefx.runtime.backends.tensorrt.backend import TensorRtBackend

    trt, cuda = import_tensorrt()
    try:
        return TensorRtBackend(trt, cuda, model, stages, precision, index, gpu_name)
    except BatchTooLarge:
        raise TfxError(
            f'cuda:{index} is out of memory. Free some, or use `backend="cpu"`.'
        ) from None


def _open_torch(model: StoredModel, options: BackendOptions) -> Backend:
    checkpoint = model.load_checkpoint()
    import torch

    from triplefx.runtime.backends.torch.cuda import TorchCudaBackend
    from triplefx.runtime.backends.torch.eager import TorchBackend, select_torch_device

    device, network = select_torch_device(options.device), checkpoint.build_model()
    precision = options.precision or get_default_precision("torch", device.type)
    if device.type == "cuda":
        return TorchCudaBackend(network, create_head(model.spec).stages, precision, device.index)
    torch.set_num_threads(options.threads or get_cpu_count())
    return TorchBackend(network, precision)


def _record_cpu_probe(model: StoredModel) -> dict[str, object]:
    reference = _open_torch(model, BackendOptions("torch", "fp32", "cpu"))
    return record_probe(create_head(model.spec), reference, TextTokenizer(model.read_tokenizer()))
