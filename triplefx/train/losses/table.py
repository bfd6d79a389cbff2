"""The table model's losses: the table's cells, the span plane, the pair check and types."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from triplefx.decoder.table import compute_pair_prior, list_pairs, select_spans
from triplefx.model.encoder import MASKED
from triplefx.runtime.heads.base import get_span_state_indices
from triplefx.text.tokens import ENDS_WORD, SPECIAL, STARTS_WORD
from triplefx.text.windows import Batch
from triplefx.train.losses.base import Loss
from triplefx.train.targets import UNRESOLVED, Cell, DocumentTarget, Target

HARD_NEGATIVE_SPANS = 4  # the best-scoring ones join the gold spans in the pair check
# Where labels are incomplete, an unlabelled item's logit is lowered by this much in the loss.
UNKNOWN_TRIPLE_DISCOUNT = 2.5
UNKNOWN_SPAN_DISCOUNT = 8.0


def compute_multilabel_loss(logits: Tensor, positive: Tensor, negative_shift: Tensor) -> Tensor:
    """Log-sum-exp loss along the last axis: positives are pushed above 0, negatives below."""
    negatives = torch.where(positive, MASKED, logits + negative_shift).logsumexp(-1)
    positives = torch.where(positive, -logits, MASKED).logsumexp(-1)
    return (F.softplus(negatives) + F.softplus(positives)).sum()


class TableLoss(Loss):
    def __call__(self, batch: Batch, targets: Sequence[Target]) -> Tensor:
        outputs = self.session.run(self.head.encoder, **batch.encoder_inputs)
        return self.compute_table_losses(batch, targets, *outputs.values())

    def compute_negative_shifts(self, document: DocumentTarget) -> np.ndarray:
        """What is added in the loss to the logit of each relation, for a pair with no label."""
        shifts = np.zeros(len(self.relations), np.float32)
        unknown = [self.relations[r] for r in document.unknown_relations if r in self.relations]
        shifts[unknown if document.all_triples_known else slice(None)] = -UNKNOWN_TRIPLE_DISCOUNT
        return shifts

    def compute_table_losses(
        self, batch: Batch, targets: Sequence[Target], plane: Tensor, links: Tensor, states: Tensor
    ) -> Tensor:
        gold = np.zeros(plane.shape, np.bool_)
        for row, target in enumerate(targets):
            for start, last in target.spans:
                gold[row, start, last] = True
        return (
            self._compute_span_loss(batch, targets, plane, gold)
            + self._compute_pair_loss(batch, targets, (plane, links, states), gold)
            + self._compute_table_loss(batch, targets, links, states)
        )

    def _compute_span_loss(
        self, batch: Batch, targets: Sequence[Target], plane: Tensor, gold: np.ndarray
    ) -> Tensor:
        starts, ends = batch.features & STARTS_WORD > 0, batch.features & ENDS_WORD > 0
        possible = np.triu(starts[:, :, None] & ends[:, None, :])
        discounts = np.array([0 if t.all_spans_known else UNKNOWN_SPAN_DISCOUNT for t in targets])
        shift = np.where(possible, -discounts[:, None, None], MASKED).astype(np.float32)
        return compute_multilabel_loss(
            plane.flatten(1), self.to_tensor(gold).flatten(1), self.to_tensor(shift).flatten(1)
        )

    def _compute_pair_loss(
        self,
        batch: Batch,
        targets: Sequence[Target],
        outputs: tuple[Tensor, Tensor, Tensor],
        gold: np.ndarray,
    ) -> Tensor:
        plane, links, states = outputs
        gold_first = np.where(gold, np.float32(np.inf), plane.detach().cpu().numpy())
        limits = np.array(
            [len(t.spans) + HARD_NEGATIVE_SPANS * t.all_spans_known or 1 for t in targets]
        )
        spans = select_spans(gold_first, batch.features, batch.usable, -np.inf, limits)
        pairs = list_pairs(spans, len(targets))
        span_indices = {
            (row, (start, last)): i for i, (row, start, last) in enumerate(spans.tolist())
        }
        # A row's pairs are listed subject by subject, so a pair's index follows from its spans.
        first_pair = np.searchsorted(pairs[:, 0], np.arange(len(spans)))
        first_pair -= np.searchsorted(spans[:, 0], spans[:, 0])

        positive = np.zeros((len(pairs), len(self.relations)), np.bool_)
        discounts = np.array(
            [0 if t.all_triples_known else UNKNOWN_TRIPLE_DISCOUNT for t in targets]
        )
        shift = np.empty(positive.shape, np.float32)
        shift[:] = -discounts[spans[pairs[:, 0], 0], None]
        types = np.full(len(spans), -1)
        for row, target in enumerate(targets):
            self._shift_unknown_triples(target, row, span_indices, first_pair, shift)
            for cells, triples, value in (
                (positive, target.triples, 1),
                (shift, target.ignored_triples, MASKED),
            ):
                for subject, relation, object_ in triples:
                    pair = first_pair[span_indices[row, subject]] + span_indices[row, object_]
                    cells[pair, self.relations[relation]] = value
            for cell, name in target.spans.items():
                if name is not None:
                    types[span_indices[row, cell]] = self.types[name]

        ends = self.to_tensor(get_span_state_indices(spans, plane.shape[1]))
        logits, type_logits = self.model.score_pairs(states, ends, self.to_tensor(pairs))
        rows, starts, lasts = self.to_tensor(spans).long().T
        subjects, objects, _ = self.to_tensor(pairs).long().T
        log_probabilities = F.logsigmoid(plane[rows, starts, lasts])
        prior = compute_pair_prior(
            links[rows[subjects], lasts[subjects], lasts[objects]],
            log_probabilities[subjects],
            log_probabilities[objects],
        )
        loss = compute_multilabel_loss(
            logits + prior[:, None], self.to_tensor(positive), self.to_tensor(shift)
        )
        return loss + F.cross_entropy(
            type_logits, self.to_tensor(types), ignore_index=-1, reduction="sum"
        )

    def _shift_unknown_triples(
        self,
        target: Target,
        row: int,
        span_indices: dict[tuple[int, Cell], int],
        first_pair: np.ndarray,
        shift: np.ndarray,
    ) -> None:
        """Discount the relations that the text's labels omit, and unresolved references."""
        document = target.document
        if not document.unknown_relations and not target.references:
            return
        shifts = self.compute_negative_shifts(document)
        for (subject, head), (object_, tail) in product(target.entities.items(), repeat=2):
            pair = first_pair[span_indices[row, subject]] + span_indices[row, object_]
            if UNRESOLVED in (head, tail):
                shift[pair] = -UNKNOWN_TRIPLE_DISCOUNT
            elif (head, tail) not in document.judged_pairs:
                shift[pair] = shifts

    def _compute_table_loss(
        self, batch: Batch, targets: Sequence[Target], links: Tensor, states: Tensor
    ) -> Tensor:
        """The paper's loss: linked ends, and each entity token tied to its relations."""
        rows, length = batch.ids.shape
        linked = np.zeros((rows, length, length), np.bool_)
        relation_cells = np.zeros((rows, length, 2, len(self.relations)), np.bool_)
        for row, target in enumerate(targets):
            for subject, relation, object_ in target.triples:
                linked[row, subject[1], object_[1]] = True
                for role, (start, last) in enumerate((subject, object_)):
                    relation_cells[row, start : last + 1, role, self.relations[relation]] = True
        known = np.array([target.all_triples_known for target in targets])
        loss_mask = self.to_tensor((batch.features > SPECIAL) & known[:, None]).float()
        relation_logits = torch.cat(
            [self.model.subject_prompts(states), self.model.object_prompts(states)], -1
        )
        return self.compute_focal_loss(
            links, self.to_tensor(linked), loss_mask[:, :, None] * loss_mask[:, None, :]
        ) + self.compute_focal_loss(
            relation_logits.float(),
            self.to_tensor(relation_cells).view(relation_logits.shape),
            loss_mask.view(-1, 1),
        )
