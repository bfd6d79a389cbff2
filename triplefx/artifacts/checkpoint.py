"""The checkpoint: one file with all that is needed to run, export or fine-tune a model."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from triplefx.artifacts.migrations import FORMAT_VERSION, migrate_tensor_file
from triplefx.artifacts.stored_model import StoredModel
from triplefx.errors import TfxError
from triplefx.files import atomic_write, compute_checksum
from triplefx.model.encoder import Model
from triplefx.registry import load_component
from triplefx.spec import ModelSpec


@dataclass
class Checkpoint:
    spec: ModelSpec
    tokenizer: str
    weights: dict[str, Tensor]
    # For each linear layer, (2, inputs): the lowest and highest value that each input took.
    ranges: dict[str, Tensor] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def build_model(self) -> Model:
        with torch.device("meta"):
            model: Model = load_component(self.spec.kind, "model")(self.spec)
        model.load_state_dict(self.weights, assign=True)
        return model.eval()

    def save(self, path: Path) -> None:
        save_tensors(path, "checkpoint", {**vars(self), "spec": self.spec.to_dict()})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        fields = load_tensors(path, "checkpoint")
        return cls(**{**fields, "spec": ModelSpec.from_dict(fields["spec"])})


class CheckpointFile(StoredModel):
    def __init__(self, path: Path) -> None:
        self.checkpoint = Checkpoint.load(path)
        self.path, self.spec, self.probe = path, self.checkpoint.spec, None

    @property
    def fingerprint(self) -> int:
        return compute_checksum(self.path)

    def read_tokenizer(self) -> str:
        return self.checkpoint.tokenizer

    def load_checkpoint(self) -> Checkpoint:
        return self.checkpoint


def save_tensors(path: Path, kind: str, fields: dict[str, Any]) -> None:
    content = io.BytesIO()  # writing to the file itself, PyTorch would hide a full disk
    torch.save({"format": f"triplefx {kind}", "version": FORMAT_VERSION, **fields}, content)
    with atomic_write(path) as file:
        file.write(content.getbuffer())


def load_tensors(path: Path, kind: str) -> dict[str, Any]:
    """Read what `save_tensors` wrote. `weights_only` keeps pickled code from running."""
    with path.open("rb") as file:
        try:
            if name := zipfile.ZipFile(file).testzip():  # PyTorch writes checksums but reads none
                raise ValueError(name)
            file.seek(0)
            fields: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
            if fields.pop("format") != f"triplefx {kind}":
                raise ValueError(kind)
        except Exception as error:  # torch has no one type for an unreadable file
            raise TfxError(
                f"{path} is damaged, or is not a triplefx {kind}. "
                "Copy it again, or make one with `tfx train`."
            ) from error
    return migrate_tensor_file(path, fields)
