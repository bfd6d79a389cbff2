"""The document model: the table model on each sentence, then a transformer over the mentions.

`export/graphs/document.py` writes the same computation as ONNX.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from triplefx.decoder.candidates import NO_CANDIDATE
from triplefx.decoder.document import MAX_DOCUMENT_CANDIDATES
from triplefx.decoder.mentions import LAYOUT_COUNT, POSITION_COUNT, VECTOR_SLOTS, get_slot_width
from triplefx.model.candidates import build_candidates, select_best_triples
from triplefx.model.encoder import MASKED, Layer
from triplefx.model.table import TableModel
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer

MENTION_LAYERS, MENTION_HEADS = 2, 4
INITIAL_RELATION_LOGIT = -7.0


class DocumentModel(TableModel):
    relation_layers = (*TableModel.relation_layers, "mention_check")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        encoder = spec.architecture
        width, pair_width = encoder.pair_width, encoder.pair_width + encoder.product_width
        config = replace(
            encoder, width=width, heads=MENTION_HEADS, inner_width=2 * width, activation="relu"
        )
        self.references = nn.Linear(2 * encoder.width, 1)
        self.mention_projection = nn.Linear(2 * encoder.width, width)
        self.mention_positions = nn.Embedding(POSITION_COUNT, width)
        self.mention_norm = nn.LayerNorm(width, encoder.norm_epsilon)
        self.attention_biases = nn.Embedding(LAYOUT_COUNT, MENTION_HEADS)
        self.mention_layers = nn.ModuleList(Layer(config) for _ in range(MENTION_LAYERS))
        self.mention_roles = nn.Linear(width, 2 * pair_width)
        self.mention_layouts = nn.Embedding(LAYOUT_COUNT, width)
        self.mention_check = nn.Linear(pair_width, len(spec.relations))
        self.antecedents = nn.Linear(pair_width, 1)
        self.antecedent_biases = nn.Embedding(LAYOUT_COUNT, 1)

    def initialize_head(self, tokenizer: TextTokenizer) -> None:
        super().initialize_head(tokenizer)
        nn.init.normal_(self.mention_positions.weight, std=0.2)
        nn.init.normal_(self.mention_layouts.weight, std=0.2)
        nn.init.zeros_(self.antecedent_biases.weight)
        self.mention_check.bias.fill_(INITIAL_RELATION_LOGIT)

    def get_stages(self) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
        return {
            "encoder": self.encode,
            "pairs": self.score_and_embed,
            "candidates": self.select_candidates,
            "mentions": self.score_mentions,
            "mention_candidates": self.select_mention_candidates,
        }

    def score_and_embed(self, states: Tensor, ends: Tensor, pairs: Tensor) -> tuple[Tensor, ...]:
        vectors = self.embed_spans(F.embedding(ends, states).flatten(1))
        return *self.score_pairs(states, ends, pairs), vectors

    def select_candidates(self, ids: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The table model's fused stage, and the vectors of each row's best spans in slots."""
        candidates, states, ends = build_candidates(self.encode, self.score_pairs, ids, *inputs)
        vectors = self.embed_spans(F.embedding(ends, states).flatten(2))
        slot_width = get_slot_width(vectors.shape[2] - 1)
        vectors = F.pad(vectors, (0, VECTOR_SLOTS * slot_width - vectors.shape[2]))
        slots = vectors.view(len(ids), -1, slot_width)[:, : ids.shape[1]]
        return candidates, F.pad(slots, (0, 0, 0, ids.shape[1] - slots.shape[1]))

    def select_mention_candidates(
        self, vectors: Tensor, positions: Tensor, layouts: Tensor, logit_thresholds: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits, antecedents = self.score_mentions(vectors, positions, layouts)
        is_kept = (layouts > 0)[..., None] & (logits >= logit_thresholds)
        logits = torch.where(is_kept, logits, NO_CANDIDATE).flatten(1, 2)
        triples = select_best_triples(logits, MAX_DOCUMENT_CANDIDATES)
        return torch.stack([column.float() for column in triples], -1), antecedents

    def embed_spans(self, spans: Tensor) -> Tensor:
        """From (spans, 2 * width), the states at both ends, to (spans, 1 + mention width): the
        logit that the span is a reference, and then its mention vector."""
        return torch.cat([self.references(spans), self.mention_projection(spans)], -1).float()

    def score_mentions(
        self, vectors: Tensor, positions: Tensor, layouts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Relation logits, (batch, subjects, objects, relations), and the logit that a column is
        the antecedent of a row, (batch, mentions, mentions). The diagonal stands for none."""
        config = self.spec.architecture
        states = self.dropout(self.mention_norm(vectors + self.mention_positions(positions)))
        mask = self.attention_biases(layouts).permute(0, 3, 1, 2)
        mask = mask.masked_fill((layouts == 0)[:, None], MASKED)
        for layer in self.mention_layers:
            states = layer(states, mask)[0]
        widths = [config.pair_width] * 2 + [config.product_width] * 2
        roles = self.mention_roles(self.dropout(states)).split(widths, -1)
        subject_sum, object_sum, subject_factor, object_factor = roles
        added = (
            self.mention_layouts(layouts).add_(subject_sum[:, :, None]).add_(object_sum[:, None])
        )
        product = subject_factor[:, :, None] * object_factor[:, None]
        hidden = torch.cat([added.relu_(), product], -1)
        weight = torch.cat([self.mention_check.weight, self.antecedents.weight])
        bias = torch.cat([self.mention_check.bias, self.antecedents.bias])
        logits, antecedents = F.linear(hidden, weight, bias).float().split([len(bias) - 1, 1], -1)
        return logits, (antecedents + self.antecedent_biases(layouts)).squeeze(-1)
