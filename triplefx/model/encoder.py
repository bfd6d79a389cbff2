"""The BERT encoder that every kind of model starts with."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from triplefx.spec import EncoderConfig, ModelSpec
from triplefx.text.tokens import FEATURE_COUNT, TextTokenizer

MASKED = -1e4  # finite in FP16
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"gelu": F.gelu, "relu": F.relu}


class Dropout(nn.Module):
    """Dropout that draws eight random bytes at a time: on a CPU, PyTorch's own is 7% of a step."""

    def __init__(self, rate: float = 0.1) -> None:
        super().__init__()
        self.dropped_of_256 = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = noise.view(values.shape) >= self.dropped_of_256
        scale = kept.view(torch.uint8).to(values.dtype)
        return torch.mul(values, scale.mul_(256 / (256 - self.dropped_of_256)))


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    if queries.is_cpu and queries.requires_grad:
        # The fused CPU kernel's bf16 backward pass would take a quarter of a training step.
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        return torch.softmax(scores.add_(mask.to(scores.dtype)), -1) @ values
    return F.scaled_dot_product_attention(queries, keys, values, mask)


class Layer(nn.Module):
    """A BERT layer that also returns its queries and keys."""

    def __init__(self, encoder_config: EncoderConfig) -> None:
        super().__init__()
        self.heads = encoder_config.heads
        self.qkv = nn.Linear(encoder_config.width, 3 * encoder_config.width)
        self.mix = nn.Linear(encoder_config.width, encoder_config.width)
        self.mix_norm = nn.LayerNorm(encoder_config.width, encoder_config.norm_epsilon)
        self.up = nn.Linear(encoder_config.width, encoder_config.inner_width)
        self.activate = ACTIVATIONS[encoder_config.activation]
        self.down = nn.Linear(encoder_config.inner_width, encoder_config.width)
        self.down_norm = nn.LayerNorm(encoder_config.width, encoder_config.norm_epsilon)
        self.dropout = Dropout()

    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.qkv(states).chunk(3, -1)
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (queries, keys, values)
        )
        context = attend(q, k, v, mask).transpose(1, 2).flatten(2)
        states = self.mix_norm(states + self.dropout(self.mix(context)))
        projected = self.down(self.activate(self.up(states)))
        return self.down_norm(states + self.dropout(projected)), queries, keys


class Encoder(nn.Module):
    def __init__(self, encoder_config: EncoderConfig, token_features: int = FEATURE_COUNT) -> None:
        super().__init__()
        self.words = nn.Embedding(encoder_config.vocabulary, encoder_config.width)
        self.positions = nn.Embedding(encoder_config.positions, encoder_config.width)
        self.shapes = nn.Embedding(token_features, encoder_config.width)
        self.norm = nn.LayerNorm(encoder_config.width, encoder_config.norm_epsilon)
        self.dropout = Dropout()
        self.layers = nn.ModuleList(Layer(encoder_config) for _ in range(encoder_config.layers))

    def forward(self, ids: Tensor, token_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last layer's states, queries and keys, each (batch, tokens, width)."""
        return self.encode_vectors(self.words(ids) + self.shapes(token_features), token_features)

    def encode_vectors(
        self, vectors: Tensor, token_features: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        states = self.dropout(self.norm(vectors + self.positions.weight[: token_features.shape[1]]))
        mask = (token_features == 0)[:, None, None, :].to(states.dtype) * MASKED
        for layer in self.layers:
            states, queries, keys = layer(states, mask)
        return states, queries, keys


class Model(nn.Module, ABC):
    """A head's network. Whatever precision the encoder has, all that follows it stays FP32."""

    # Layers with a row for each relation, which fine-tuning matches by name.
    relation_layers: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: ModelSpec, token_features: int = FEATURE_COUNT) -> None:
        super().__init__()
        self.spec, self.encoder_config = spec, spec.architecture
        self.encoder = Encoder(self.encoder_config, token_features)

    @abstractmethod
    def get_stages(self) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
        """The method for each stage's name. Its arguments and results are in the stage's order."""

    @abstractmethod
    def initialize_head(self, tokenizer: TextTokenizer) -> None:
        """Initialize the head's weights. The encoder's must already be loaded."""

    @property
    def device(self) -> torch.device:
        return self.encoder.norm.weight.device

    def compute_head_mean_scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The mean of the heads' scores is one product of the unsplit queries and keys."""
        with torch.autocast(self.device.type, enabled=False):
            return queries.float() @ keys.float().mT * self.encoder_config.head_mean_scale
