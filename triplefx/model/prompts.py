"""Initial relation prompts, from the relations' names."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from triplefx.model.encoder import Encoder
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import get_window_lengths, make_batch, plan_windows

PROMPT_NORM = 0.3
PROMPT_BIAS = -3.0  # almost every cell is negative


def split_relation_names(relations: Sequence[str]) -> list[str]:
    return [re.sub(r"(?<=[a-z])(?=[A-Z])|[_/]", " ", name).lower() for name in relations]


def encode_relation_names(
    encoder: Encoder, tokenizer: TextTokenizer, relations: Sequence[str]
) -> Tensor:
    """A prompt for each relation: the mean encoding of its name, centered over all names."""
    names = split_relation_names(relations)
    tokens = tokenizer(names)
    windows = plan_windows(names, tokens, "passage", min(64, encoder.positions.num_embeddings))
    prompts = torch.zeros(len(names), encoder.words.embedding_dim)
    for batch_windows in np.array_split(windows, -(-len(windows) // 64)) if len(windows) else []:
        batch = make_batch(
            tokenizer, tokens, batch_windows, int(get_window_lengths(batch_windows).max())
        )
        token_features = torch.as_tensor(batch.features)
        with torch.no_grad():
            states = encoder(torch.as_tensor(batch.ids), token_features)[0]
        present = (token_features > 0)[..., None]
        prompts[batch_windows[:, 0]] = (states * present).sum(1) / present.sum(1)
    return PROMPT_NORM * nn.functional.normalize(prompts - prompts.mean(0), dim=1)
