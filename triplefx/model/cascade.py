"""The span-cascade paper's model: relations, then their heads, then each head's tails.

A tagger's softmax over two classes at each token is kept as one logit, their difference.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from triplefx.model.encoder import MASKED, Dropout, Model
from triplefx.model.prompts import PROMPT_BIAS
from triplefx.model.rnn import BiRnn
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer

SPAN_TOKENS = 10
DROPOUT = 0.4
DISTANCE_WIDTH, MAX_DISTANCE = 20, 32


class CascadeModel(Model):
    relation_layers = ("detect", "relations")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        width = self.encoder_config.width
        self.dropout = Dropout(DROPOUT)
        self.detect = nn.Linear(width, len(spec.relations))
        self.relations = nn.Embedding(len(spec.relations), width)
        self.head_rnn = BiRnn("LSTM", width, width, 1)
        self.head_tags = nn.Linear(width, 2)
        self.head_reader = nn.Linear(2 * width, width)
        self.distances = nn.Embedding(2 * MAX_DISTANCE + 1, DISTANCE_WIDTH)
        self.tail_rnn = BiRnn("LSTM", width + DISTANCE_WIDTH, width, 1)
        self.tail_tags = nn.Linear(width, 2)

    def get_stages(self) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
        return {"encoder": self.encode, "heads": self.score_heads, "tails": self.score_tails}

    def initialize_head(self, tokenizer: TextTokenizer) -> None:
        nn.init.normal_(self.relations.weight, std=0.5)
        for layer in (self.detect, self.head_tags, self.tail_tags):
            layer.bias.fill_(PROMPT_BIAS)

    def encode(self, ids: Tensor, token_features: Tensor) -> tuple[Tensor, Tensor]:
        """Each relation's logit in its best span, (batch, relations); the states.

        The text is divided into spans, at a random offset in training only.
        """
        states = self.encoder(ids, token_features)[0].float()
        offset = int(torch.randint(SPAN_TOKENS, ())) if self.training else 0
        margins = 0, 0, offset, -(offset + ids.shape[1]) % SPAN_TOKENS

        def pool(values: Tensor) -> Tensor:
            return torch.amax(
                F.pad(values, margins, value=MASKED).unflatten(1, (-1, SPAN_TOKENS)), 2
            )

        absent = (token_features == 0)[..., None] * MASKED
        is_empty = pool(absent) < 0
        spans = torch.where(is_empty, 0, pool(states + absent))
        logits = torch.where(is_empty, MASKED, self.detect(self.dropout(spans)).float())
        return logits.amax(1), states.flatten(0, 1)

    def score_heads(
        self, states: Tensor, state_indices: Tensor, lengths: Tensor, relations: Tensor
    ) -> tuple[Tensor]:
        """Start and end logits, (batch, tokens, 2), for rows that each ask about one relation.

        `state_indices` is (batch, tokens): rows of `states`.
        """
        fused = F.embedding(state_indices, states) + self.relations(relations)[:, None]
        return (self.head_tags(self.dropout(self.head_rnn(fused, lengths))).float(),)

    def score_tails(
        self,
        states: Tensor,
        state_indices: Tensor,
        lengths: Tensor,
        relations: Tensor,
        heads: Tensor,
    ) -> tuple[Tensor]:
        """The same for rows that also name a head: its first and last row of `states`."""
        head = self.head_reader(F.embedding(heads, states).flatten(1))
        fused = F.embedding(state_indices, states) + (self.relations(relations) + head)[:, None]
        distance = state_indices - state_indices.clamp(heads[:, :1], heads[:, 1:])
        fused = torch.cat(
            [fused, self.distances(distance.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE)], -1
        )
        return (self.tail_tags(self.dropout(self.tail_rnn(fused, lengths))).float(),)
