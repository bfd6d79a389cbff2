"""The bundle: a flat directory with a manifest, the tokenizer, the graphs and their weights.

The graphs hold no large tensor. They point into safetensors files, so that all precisions and
PyTorch share one copy of the weights.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from triplefx.artifacts.migrations import FORMAT_VERSION, compute_fingerprint, migrate_manifest
from triplefx.artifacts.stored_model import StoredModel
from triplefx.errors import TfxError, import_optional
from triplefx.files import compute_checksum
from triplefx.spec import ModelSpec
from triplefx.stage import Stage

if TYPE_CHECKING:
    from triplefx.artifacts.checkpoint import Checkpoint

FORMAT = "triplefx bundle"
MANIFEST, TOKENIZER = "manifest.json", "tokenizer.json"
FULL_WEIGHTS, QUANTIZED_WEIGHTS = "weights.safetensors", "weights-quantized.safetensors"
SATURATION_TEST = "saturation-int8.onnx"
FUSED_PREFIX = "fused-"

# Suffixes of the names in a weights file. Linear layers are stored transposed, as ONNX reads them.
MATRIX, RANGE, COLUMN_SCALE, ROW_SCALE = ".matrix", ".range", ".column_scale", ".row_scale"


def get_graph_name(stage: Stage, precision: str) -> str:
    return f"{FUSED_PREFIX * stage.is_fused}{stage.name}-{precision}.onnx"


def dequantize(stored: dict[str, np.ndarray], name: str) -> np.ndarray:
    values = stored[name].astype(np.float32)
    for scale in (COLUMN_SCALE, ROW_SCALE):
        if name + scale in stored:
            values *= stored[name + scale]
    return values


@dataclass
class Bundle(StoredModel):
    path: Path
    spec: ModelSpec
    probe: dict[str, Any]
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Bundle":
        if not (path / MANIFEST).is_file():
            raise TfxError(f"{path} has no {MANIFEST}. Give a directory made by `tfx export`.")
        try:
            fields = migrate_manifest(path, json.loads((path / MANIFEST).read_bytes()))
            if fields["fingerprint"] != compute_fingerprint(fields["checksums"], fields["model"]):
                raise ValueError("fingerprint")
            return cls(path, ModelSpec.from_dict(fields["spec"]), fields["probe"], fields)
        except (ValueError, KeyError, TypeError) as error:
            raise _create_damage_error(path / MANIFEST) from error

    @classmethod
    def write_manifest(cls, path: Path, spec: ModelSpec, probe: dict[str, Any]) -> "Bundle":
        """Write the manifest for the files that are in the directory."""
        files = [file for file in sorted(path.iterdir()) if file.name != MANIFEST]
        checksums, model = {file.name: compute_checksum(file) for file in files}, spec.to_dict()
        manifest = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "fingerprint": compute_fingerprint(checksums, model),
            "model": model,
            "checksums": checksums,
            "probe": probe,
        }
        (path / MANIFEST).write_text(json.dumps(manifest) + "\n", "utf-8")
        return cls.open(path)

    @property
    def checksums(self) -> dict[str, int]:
        checksums: dict[str, int] = self.manifest["checksums"]
        return checksums

    @property
    def fingerprint(self) -> str:
        """Fused graphs are left out: they compute what the other graphs do."""
        checksums = {n: c for n, c in self.checksums.items() if not n.startswith(FUSED_PREFIX)}
        return compute_fingerprint(checksums, self.manifest["model"])

    def verify_file(self, name: str) -> Path:
        """A file's path, once its checksum is verified: damaged weights would raise no error."""
        path = self.path / name
        if not path.is_file() or compute_checksum(path) != self.checksums.get(name):
            raise _create_damage_error(path)
        return path

    def verify_weights(self, precision: str) -> Path:
        is_full = precision != "int8" and FULL_WEIGHTS in self.checksums
        return self.verify_file(FULL_WEIGHTS if is_full else QUANTIZED_WEIGHTS)

    def verify_graphs(self, stages: list[Stage], precision: str) -> dict[Stage, Path]:
        """The graph of each stage, but for a fused one that the bundle lacks."""
        names = {stage: get_graph_name(stage, precision) for stage in stages}
        return {
            stage: self.verify_file(name)
            for stage, name in names.items()
            if name in self.checksums or not stage.is_fused
        }

    def read_tokenizer(self) -> str:
        return self.verify_file(TOKENIZER).read_text("utf-8")

    def load_checkpoint(self) -> "Checkpoint":
        torch = import_optional("torch", "train", '`backend="torch"`')
        from safetensors.numpy import load_file

        from triplefx.artifacts.checkpoint import Checkpoint

        stored = load_file(self.verify_weights("fp32"))
        weights, ranges = {}, {}
        for name in stored:
            if name.endswith(RANGE):
                ranges[name.removesuffix(RANGE)] = torch.tensor(stored[name])
            elif name.endswith(MATRIX):
                matrix = dequantize(stored, name).T.copy()
                weights[name.removesuffix(MATRIX) + ".weight"] = torch.tensor(matrix)
            elif not name.endswith((COLUMN_SCALE, ROW_SCALE)):
                weights[name] = torch.tensor(dequantize(stored, name))
        return Checkpoint(self.spec, self.read_tokenizer(), weights, ranges)


def _create_damage_error(path: Path) -> TfxError:
    return TfxError(f"{path} is missing or damaged. Copy the bundle again, or export it again.")
