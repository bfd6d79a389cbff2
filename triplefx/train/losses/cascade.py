"""The cascade's losses: relations, heads and tails, each given the previous stage's gold labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from triplefx.runtime.heads.cascade import build_tagger_inputs
from triplefx.text.windows import Batch
from triplefx.train.losses.base import Loss
from triplefx.train.oracle import build_gold_tags, group_cascade_spans
from triplefx.train.targets import Target

HARD_NEGATIVE_LOGIT = -3.0  # above it, a row's best wrong relation is a negative for the heads


class CascadeLoss(Loss):
    def __call__(self, batch: Batch, targets: Sequence[Target]) -> Tensor:
        logits, states = self.session.run(self.head.encoder, **batch.encoder_inputs).values()
        spans_by_query = group_cascade_spans([t.triples for t in targets], self.relations)
        ignored_triples = group_cascade_spans([t.ignored_triples for t in targets], self.relations)
        heads, tails = ([q for q in spans_by_query if len(q) == size] for size in (2, 4))
        is_positive = np.zeros(logits.shape, np.bool_)
        for query in heads:
            is_positive[query] = True
        negative_weights, positive = self.get_negative_weights(targets), self.to_tensor(is_positive)
        loss = self.compute_cross_entropy(
            logits, positive, torch.where(positive, 1, negative_weights[:, None])
        )

        negative_logits = np.where(is_positive, -np.inf, logits.detach().cpu().numpy())
        heads += [
            (row, relation)
            for row, relation in enumerate(negative_logits.argmax(1).tolist())
            if negative_logits[row, relation] > HARD_NEGATIVE_LOGIT
        ]
        for stage, queries in ((self.head.heads, heads), (self.head.tails, tails)):
            if queries:
                query_array, length = np.array(queries), batch.ids.shape[1]
                inputs = build_tagger_inputs(batch.features, query_array)
                tags = self.session.run(stage, states=states, **inputs)["tags"]
                positive = self.to_tensor(build_gold_tags(spans_by_query, queries, length))
                loss_mask = (batch.features[query_array[:, 0], :, None] > 0) & ~build_gold_tags(
                    ignored_triples, queries, length
                )
                weights = (
                    self.to_tensor(loss_mask)
                    * negative_weights[self.to_tensor(query_array[:, 0]), None, None]
                )
                loss = loss + self.compute_cross_entropy(
                    tags, positive, torch.where(positive, 1, weights)
                )
        return loss
