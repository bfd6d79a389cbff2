"""The weight files of a bundle: FP32, and 8 bits."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from triplefx.artifacts.bundle import COLUMN_SCALE, MATRIX, RANGE, ROW_SCALE
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.spec import EncoderConfig

WORDS = "encoder.words.weight"
# The other layers are small, or their inputs have no bound.
QUANTIZED = ("encoder.", "planes", "roles", "subject_prompts", "object_prompts")
HEADROOM = 1.15  # margin for inputs outside the calibrated range
SMOOTHING = 0.7  # SmoothQuant's alpha; 0.5 to 1 do about as well on dev

Arrays = dict[str, np.ndarray]


def get_full_weights(checkpoint: Checkpoint) -> Arrays:
    arrays = {name + RANGE: tensor.numpy() for name, tensor in checkpoint.ranges.items()}
    for name, tensor in checkpoint.weights.items():
        layer = name.removesuffix(".weight")
        if layer in checkpoint.ranges:
            arrays[layer + MATRIX] = tensor.numpy().T.copy()
        else:
            arrays[name] = tensor.numpy()
    return arrays


def center_norm_outputs(full: Arrays, layers: int) -> Arrays:
    """The same network, with each norm's output centered on zero. The following biases
    compensate, so the graph needs no shift before quantization."""
    arrays, norm = dict(full), "encoder.norm"
    for index in range(layers):
        for block in (("qkv", "mix", "mix_norm"), ("up", "down", "down_norm")):
            reader, writer, next_norm = (f"encoder.layers.{index}.{name}" for name in block)
            center = full[reader + RANGE].mean(0)
            shifts = {
                reader + RANGE: -center,
                norm + ".bias": -center,
                reader + ".bias": center @ full[reader + MATRIX],
                writer + ".bias": center,
            }
            arrays |= {name: full[name] + shift for name, shift in shifts.items()}
            norm = next_norm
    return arrays


def compute_input_scales(input_range: np.ndarray) -> np.ndarray:
    """The value of one INT8 step in each input channel, given each one's lowest and highest value.

    A few channels of a BERT are far wider than the rest. Giving each its own step moves part of
    that spread into the weights, where a scale for each column absorbs it (SmoothQuant).
    """
    widths = (input_range[1] - input_range[0]) * HEADROOM
    widths = np.maximum(widths, 0.1 * np.median(widths) + 1e-6)
    input_scales: np.ndarray = widths**SMOOTHING * widths.max() ** (1 - SMOOTHING) / 255
    return input_scales.astype(np.float32)


def quantize_weights(full: Arrays, encoder_config: EncoderConfig) -> Arrays:
    arrays = center_norm_outputs(full, encoder_config.layers)
    arrays[WORDS], arrays[WORDS + ROW_SCALE] = _to_int8(full[WORDS], axis=1)
    for name, matrix in full.items():
        layer = name.removesuffix(MATRIX)
        if layer == name or not layer.startswith(QUANTIZED):
            continue
        # GELU's output is scaled token by token instead: fixed steps would lose its small dip.
        if not (layer.endswith(".down") and encoder_config.activation == "gelu"):
            input_scales = compute_input_scales(full[layer + RANGE])[:, None]
            arrays[name + ROW_SCALE] = 1 / input_scales
            matrix = matrix * input_scales
        arrays[name], scales = _to_int8(matrix, axis=0)
        arrays[name + COLUMN_SCALE] = scales[0]
    return arrays


def _to_int8(matrix: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-12) / np.float32(127)
    return np.rint(matrix / scales).astype(np.int8), scales


@dataclass(frozen=True)
class WeightFile:
    name: str
    arrays: Arrays
    offsets: dict[str, int]  # where each array's bytes start

    @classmethod
    def write(cls, path: Path, arrays: Arrays) -> "WeightFile":
        path.write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            offsets = {name: file.tell() + header[name]["data_offsets"][0] for name in arrays}
        return cls(path.name, arrays, offsets)
