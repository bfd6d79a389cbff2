"""The table model's fused stage in PyTorch: fixed shapes, and nothing that waits for the device.

`decoder/candidates.py` describes the output, and `export/graphs/candidates.py` is the ONNX form.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from triplefx.decoder import table
from triplefx.decoder.candidates import (
    MAX_CANDIDATE_SPANS,
    MAX_CANDIDATE_TRIPLES,
    NO_CANDIDATE,
    get_paired_span_count,
)
from triplefx.text.tokens import ENDS_WORD, STARTS_WORD

StageMethod = Callable[..., tuple[Tensor, ...]]


def build_candidates(
    encode: StageMethod,
    score_pairs: StageMethod,
    ids: Tensor,
    features: Tensor,
    usable: Tensor,
    logit_thresholds: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The fused stage's output, the states, and the paired spans' ends, (batch, count, 2)."""
    (row_count, length), device = ids.shape, ids.device
    plane, links, states = encode(ids, features)
    columns, rows = torch.arange(length, device=device), torch.arange(row_count, device=device)
    is_usable = (columns >= usable[:, :1]) & (columns < usable[:, 1:])
    can_start, can_end = (is_usable & (features & flag > 0) for flag in (STARTS_WORD, ENDS_WORD))
    is_span = can_start[:, :, None] & can_end[:, None, :] & (columns[:, None] <= columns)
    span_logits, cells = (
        torch.where(is_span, plane, NO_CANDIDATE).flatten(1).topk(MAX_CANDIDATE_SPANS)
    )

    count = get_paired_span_count(length)
    firsts, lasts = cells[:, :count] // length, cells[:, :count] % length  # (batch, count)
    ends = torch.stack([firsts, lasts], -1) + rows[:, None, None] * length
    indices = torch.arange(row_count * count, device=device).view(row_count, count)
    pairs = indices[:, :, None], indices[:, None, :], _compute_layouts(firsts, lasts)
    pairs_tensor = torch.stack(torch.broadcast_tensors(*pairs), -1).view(-1, 3)
    relation_logits, type_logits = score_pairs(states, ends.view(-1, 2), pairs_tensor)

    paired_logits = span_logits[:, :count]
    log_probabilities = torch.where(
        paired_logits >= table.MIN_SPAN_LOGIT, F.logsigmoid(paired_logits), 2 * NO_CANDIDATE
    )
    priors = table.compute_pair_prior(
        links[rows[:, None, None], lasts[:, :, None], lasts[:, None, :]],
        log_probabilities[:, :, None],
        log_probabilities[:, None, :],
    )
    logits = relation_logits.view(row_count, count * count, -1) + priors.view(row_count, -1, 1)
    logits = torch.where(logits >= logit_thresholds, logits, NO_CANDIDATE)
    triples = select_best_triples(logits, MAX_CANDIDATE_TRIPLES)
    types = F.pad(type_logits.argmax(1).view(row_count, count), (0, MAX_CANDIDATE_SPANS - count))
    entries = [
        torch.stack([x.float() for x in part], -1)
        for part in ((span_logits, cells, types), triples)
    ]
    return torch.cat(entries, 1), states, ends


def select_best_triples(logits: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `k` best logits of (batch, pairs, relations) in each row, their pairs and relations."""
    rows, relation_count = torch.arange(len(logits), device=logits.device), logits.shape[2]
    # They lie among the pairs with the best maximum, which keeps both top-ks short.
    best_pairs = logits.amax(2).topk(k).indices
    best_logits, best = logits[rows[:, None], best_pairs].flatten(1).topk(k)
    return best_logits, best_pairs.gather(1, best // relation_count), best % relation_count


def _compute_layouts(firsts: Tensor, lasts: Tensor) -> Tensor:
    """(batch, subjects, objects), as `decoder.table.list_pairs` gives them."""
    first_shift = firsts[:, None, :] - firsts[:, :, None]
    growth = lasts[:, None, :] - lasts[:, :, None] - first_shift
    gaps = torch.maximum(
        firsts[:, None, :] - lasts[:, :, None], firsts[:, :, None] - lasts[:, None, :]
    )
    apart = _get_gap_buckets(firsts.device)[gaps.clamp(0, table.MAX_GAP)]
    apart = table.APART + apart + table.DISTANCE_BUCKETS * (first_shift < 0)
    overlapping = torch.where(growth > 0, table.INSIDE, table.AROUND)
    overlapping = torch.where((first_shift == 0) & (growth == 0), table.SAME, overlapping)
    return torch.where(gaps > 0, apart, overlapping)


@cache
def _get_gap_buckets(device: torch.device) -> Tensor:
    """Cached, since a CUDA graph cannot capture the copy."""
    return torch.as_tensor(table.GAP_BUCKETS, device=device)
