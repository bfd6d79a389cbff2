"""Eager PyTorch."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from triplefx.errors import TfxError
from triplefx.model.encoder import Model
from triplefx.runtime.backends.base import Backend, BatchPolicy
from triplefx.runtime.backends.driver import parse_gpu_index
from triplefx.stage import MAX_BATCH_TOKENS, BatchTooLarge, Session, Stage

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU_BATCH_TOKENS = 1024


def select_torch_device(name: str | None) -> torch.device:
    """The named device, or the GPU if there is one."""
    if name == "cpu" or (name is None and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = parse_gpu_index(name)
    if index >= torch.cuda.device_count():
        raise TfxError(
            f"PyTorch {torch.__version__} finds {torch.cuda.device_count()} GPUs, so it cannot use "
            f'{name}. Check `nvidia-smi` and that PyTorch is a CUDA build, or use `device="cpu"`.'
        )
    return torch.device("cuda", index)


class TensorSession:
    """Runs a model's stages, and returns tensors on its device. Training uses it directly."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Tensor]:
        device = self.model.device
        tensors = (torch.as_tensor(inputs[name], device=device) for name in stage.inputs)
        outputs = self.model.get_stages()[stage.name](*tensors)
        return dict(zip(stage.outputs, outputs, strict=True))


class TorchBackend(Backend):
    """Runs the model on its device. A lower precision converts its encoder in place."""

    name = "torch"

    def __init__(self, model: Model, precision: str = "fp32") -> None:
        model.encoder.to(DTYPES[precision])
        self.session, self.precision = TensorSession(model), precision
        self.device, self.process_id = str(model.device), os.getpid()
        self.policy = BatchPolicy(CPU_BATCH_TOKENS if self.device == "cpu" else MAX_BATCH_TOKENS)

    def acquire_session(self) -> AbstractContextManager[Session]:
        if os.getpid() != self.process_id:  # after a fork, OpenMP would wait for missing threads
            torch.set_num_threads(1)
        return nullcontext(self)

    def run_on_device(self, stage: Stage, inputs: dict[str, Any]) -> dict[str, Tensor]:
        try:
            with torch.no_grad():
                return self.session.run(stage, **inputs)
        except torch.OutOfMemoryError as error:
            raise BatchTooLarge from error

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        return {
            name: tensor if stage.outputs[name].stays_on_device else tensor.cpu().numpy()
            for name, tensor in self.run_on_device(stage, inputs).items()
        }

    def close(self) -> None:
        del self.session
