"""The table model. `export/graphs/table.py` writes the same computation as ONNX.

The paper's (n + m) x (n + m) table has three blocks. `links` is token by token: the head-mean of
the last layer's attention scores, plus a second dot product. The other two tie tokens to
relation prompts, which are folded into the matrices `subject_prompts` and `object_prompts`.
"""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from triplefx.decoder.table import LAYOUT_COUNT
from triplefx.model.candidates import build_candidates
from triplefx.model.encoder import Dropout, Model
from triplefx.model.prompts import PROMPT_BIAS, encode_relation_names
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer


class TableModel(Model):
    relation_layers: ClassVar[tuple[str, ...]] = ("subject_prompts", "object_prompts", "check")
    cos: Tensor
    sin: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        config = self.encoder_config
        self.planes = nn.Linear(config.width, 4 * config.plane_width)
        self.subject_prompts = nn.Linear(config.width, len(spec.relations))
        self.object_prompts = nn.Linear(config.width, len(spec.relations))
        self.roles = nn.Linear(2 * config.width, 2 * (config.pair_width + config.product_width))
        self.layouts = nn.Embedding(LAYOUT_COUNT, config.pair_width)
        self.check = nn.Linear(config.pair_width + config.product_width, len(spec.relations))
        self.types = nn.Linear(2 * config.width, max(1, len(spec.entity_types)))
        self.dropout = Dropout()
        half = config.plane_width // 2
        with torch.device("cpu"):  # on the meta device, this would import PyTorch's compiler
            angles = torch.arange(config.positions)[:, None] * 1e4 ** (-torch.arange(half) / half)
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], -1))
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], -1))

    def rotate(self, vectors: Tensor) -> Tensor:
        """Rotary positions, so that a span's score can depend on its length."""
        length, half = vectors.shape[1], vectors.shape[2] // 2
        return vectors * self.cos[:length] + vectors.roll(half, -1) * self.sin[:length]

    def get_stages(self) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
        return {
            "encoder": self.encode,
            "pairs": self.score_pairs,
            "candidates": lambda *inputs: build_candidates(self.encode, self.score_pairs, *inputs)[
                :1
            ],
        }

    def initialize_head(self, tokenizer: TextTokenizer) -> None:
        nn.init.normal_(self.layouts.weight, std=0.02)
        prompts = encode_relation_names(self.encoder, tokenizer, self.spec.relations)
        for layer in (self.subject_prompts, self.object_prompts):
            layer.weight.copy_(prompts)
            layer.bias.fill_(PROMPT_BIAS)

    def encode(self, ids: Tensor, token_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Span plane and links, (batch, tokens, tokens); states, (batch * tokens, width)."""
        config = self.encoder_config
        states, queries, keys = self.encoder(ids, token_features)
        states = self.dropout(states.float())
        starts, lasts, sources, targets = self.planes(states).float().chunk(4, -1)
        with torch.autocast(ids.device.type, enabled=False):
            plane = self.rotate(starts) @ self.rotate(lasts).mT * config.plane_width**-0.5
            links = (
                self.compute_head_mean_scores(queries, keys)
                + sources @ targets.mT * config.plane_width**-0.5
            )
        return plane, links, states.flatten(0, 1)

    def score_pairs(self, states: Tensor, ends: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Relation logits for each pair, and type logits for each span.

        `ends` is (spans, 2), rows of `states`; `pairs` is (pairs, 3): subject, object, layout.
        """
        config = self.encoder_config
        end_states = F.embedding(ends, states)  # (spans, 2, width)
        spans, middles = end_states.flatten(1), end_states.mean(1)
        subject, object_, layout = pairs.unbind(1)
        widths = [config.pair_width] * 2 + [config.product_width] * 2
        subject_sum, object_sum, subject_factor, object_factor = self.roles(spans).split(widths, -1)
        added = F.embedding(subject, subject_sum) + F.embedding(object_, object_sum)
        product = F.embedding(subject, subject_factor) * F.embedding(object_, object_factor)
        hidden = torch.cat([F.relu(added + self.layouts(layout)), product], -1)
        logits = (
            self.check(hidden).float()
            + F.embedding(subject, self.subject_prompts(middles).float())
            + F.embedding(object_, self.object_prompts(middles).float())
        )
        return logits, self.types(spans).float()
