"""The single-table paper's model. Numbers in brackets are its equations.

The encoder reads a window followed by one prompt for each relation, so the table has a row and a
column for every token and every relation.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from triplefx.model.encoder import Dropout, Model
from triplefx.model.prompts import split_relation_names
from triplefx.model.rnn import BiRnn
from triplefx.spec import ModelSpec
from triplefx.text.tokens import PROMPT, TextTokenizer

RNN_LAYERS = 2


def get_rnn_cell(spec: ModelSpec) -> str:
    return "LSTM" if "bilstm" in spec.ablations else "GRU"


class PaperModel(Model):
    relation_layers = ("prompts",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, token_features=2)  # BERT's two segments: the text, and the prompts
        width = self.encoder_config.width
        self.prompts = nn.Embedding(len(spec.relations), width)
        if "no-outer" not in spec.ablations:
            self.rnn = BiRnn(get_rnn_cell(spec), width, width, RNN_LAYERS)
            self.norm = nn.LayerNorm(width)
            self.dropout = Dropout()
            self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)

    def get_stages(self) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
        return {"encoder": self.encode, "outer": self.score_outer}

    def initialize_head(self, tokenizer: TextTokenizer) -> None:
        """A prompt is the mean of its name's word pieces, so that users write no word map."""
        tokens = tokenizer(split_relation_names(self.spec.relations))
        ids, starts = torch.as_tensor(tokens.ids).long(), torch.as_tensor(tokens.bounds[:-1])
        self.prompts.weight.copy_(F.embedding_bag(ids, self.encoder.words.weight, starts))

    def encode(self, ids: Tensor, token_features: Tensor) -> tuple[Tensor, Tensor]:
        """The inner scores [2], (batch, tokens, tokens); states [1], (batch * tokens, width)."""
        is_prompt = token_features == PROMPT
        words = self.encoder.words(ids * ~is_prompt)
        prompts = self.prompts(ids * is_prompt).to(words.dtype)
        vectors = torch.where(is_prompt[..., None], prompts, words)
        segments = self.encoder.shapes(is_prompt.int())
        states, queries, keys = self.encoder.encode_vectors(vectors + segments, token_features)
        return self.compute_head_mean_scores(queries, keys), states.float().flatten(0, 1)

    def score_outer(self, states: Tensor, state_indices: Tensor, lengths: Tensor) -> tuple[Tensor]:
        """The outer scores [3-7]. `state_indices` is (batch, tokens): rows of `states`."""
        features = self.rnn(F.embedding(state_indices, states), lengths)
        features = self.dropout(self.norm(features).tanh())
        return (self.compute_head_mean_scores(self.query(features), self.key(features)),)
