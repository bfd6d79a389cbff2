"""The model description that checkpoints and bundles share. Field names are stored data."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Unit = Literal["sentence", "passage"]
MAX_WINDOW = 256
BACKENDS = ("cpu", "cuda", "tensorrt", "torch")
PRECISIONS = ("fp32", "bf16", "fp16", "int8")
ABLATIONS = ("no-outer", "no-inner", "cross-entropy", "bilstm")  # of the paper preset


@dataclass(frozen=True)
class EncoderConfig:
    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int
    inner_width: int
    norm_epsilon: float
    plane_width: int = 64
    pair_width: int = 256
    product_width: int = 128
    activation: str = "gelu"  # or "relu", which is faster in INT8

    @property
    def head_mean_scale(self) -> float:
        """Turns a product of unsplit queries and keys into the mean of the heads' scores."""
        return float((self.width // self.heads) ** -0.5 / self.heads)


@dataclass(frozen=True)
class ModelSpec:
    encoder: str
    architecture: EncoderConfig
    relations: list[str]
    entity_types: list[str]
    unit: Unit
    window: int  # tokens read at once, the two special ones included
    threshold: float = 0.5
    kind: str = "table"  # the head: a key of `registry.HEADS`
    ablations: list[str] = field(default_factory=list)
    # Calibration: a triple's score is sigmoid(logit_scale * logit + logit_bias).
    logit_scale: float = 1.0
    logit_bias: float = 0.0

    @property
    def prompt_count(self) -> int:
        """How many tokens the encoder reads after each window."""
        return len(self.relations) if self.kind == "paper" else 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "ModelSpec":
        return cls(**{**fields, "architecture": EncoderConfig(**fields["architecture"])})
