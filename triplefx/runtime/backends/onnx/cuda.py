"""ONNX Runtime's CUDA provider, with I/O binding so that tensors can stay on the device."""

from importlib import metadata
from typing import Any

from triplefx.artifacts.bundle import Bundle
from triplefx.errors import TfxError
from triplefx.runtime.backends.gpu import GpuBackend
from triplefx.runtime.backends.onnx.cpu import onnxruntime, open_graphs
from triplefx.stage import BatchTooLarge, Stage

PROVIDER = "CUDAExecutionProvider"
REINSTALL = (
    'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'
)
REMEDY = 'Run `tfx info`, or use `backend="cpu"`.'


def describe_mixed_install() -> str | None:
    """Both distributions write the same files, so the later one breaks the earlier."""
    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        return f"onnxruntime and onnxruntime-gpu are both installed. Keep one: {REINSTALL}"
    return None


def check_cuda_build() -> None:
    if PROVIDER not in onnxruntime.get_available_providers():
        raise TfxError(
            describe_mixed_install()
            or f"this ONNX Runtime is the CPU build. Replace it: {REINSTALL}"
        )


class IoBindingSession:
    def __init__(self, graphs: dict[str, Any], device: tuple[str, int]) -> None:
        self.graphs, self.device = graphs, device

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        graph = self.graphs[stage.name]
        binding = graph.io_binding()
        try:
            for name, spec in stage.inputs.items():
                bind = (
                    binding.bind_ortvalue_input if spec.stays_on_device else binding.bind_cpu_input
                )
                bind(name, inputs[name])
            for name, spec in stage.outputs.items():
                binding.bind_output(name, *(self.device if spec.stays_on_device else ("cpu", 0)))
            graph.run_with_iobinding(binding)
        except Exception as error:  # ONNX Runtime's errors share no base class
            if "Failed to allocate" in str(error) or "out of memory" in str(error):
                raise BatchTooLarge from error
            raise TfxError(f"ONNX Runtime failed on the GPU: {error} {REMEDY}") from error
        outputs = zip(stage.outputs.items(), binding.get_outputs(), strict=True)
        return {
            name: value if spec.stays_on_device else value.numpy()
            for (name, spec), value in outputs
        }


class OnnxCudaBackend(GpuBackend):
    name = "cuda"

    def __init__(
        self, bundle: Bundle, stages: list[Stage], precision: str, device_index: int
    ) -> None:
        check_cuda_build()
        onnxruntime.preload_dlls()
        provider = PROVIDER, {"device_id": device_index, "use_tf32": 0}
        try:
            graphs = open_graphs(bundle, stages, precision, [provider])
        except TfxError:
            raise
        except Exception as error:
            raise TfxError(f"ONNX Runtime cannot use the GPU: {error} {REMEDY}") from error
        # Given a GPU that it cannot use, ONNX Runtime silently falls back to the CPU.
        if any(graph.get_providers()[0] != PROVIDER for graph in graphs.values()):
            raise TfxError(f"ONNX Runtime cannot load CUDA or cuDNN. Install them: {REINSTALL}")
        session = IoBindingSession(graphs, ("cuda", device_index))
        loaded = [stage for stage in stages if stage.name in graphs]
        super().__init__(loaded, precision, device_index, lambda: session)
