"""The document model's losses: the table model's on each sentence, and then references,
antecedents, and relations between entities."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from triplefx.decoder.mentions import MentionWindows, describe_mentions
from triplefx.model.encoder import MASKED, Model
from triplefx.presets import Recipe
from triplefx.runtime.heads.base import count_tokens, get_span_state_indices
from triplefx.text.windows import FIRST, TEXT, Batch
from triplefx.train.losses.table import TableLoss, compute_multilabel_loss
from triplefx.train.targets import UNRESOLVED, DocumentTarget, Target

# Decoding takes the best pair of mentions. Training uses a log-sum-exp that is close to that.
POOLING_SHARPNESS, MAX_EXPONENT = 3.0, 80.0
MIN_GROUP_FILL, MIN_GROUP_TOKENS = 0.75, 192  # of a group of sentences that are padded together


class EntityPairs(NamedTuple):
    document: DocumentTarget
    entities: list[int]
    logits: Tensor  # (subjects, objects, relations)


class DocumentLoss(TableLoss):
    def __init__(self, model: Model, recipe: Recipe) -> None:
        super().__init__(model, recipe)
        # With a frozen encoder: the span states of each window, by its tokens and spans.
        self.cached_spans: dict[Hashable, Tensor] = {}

    def __call__(self, batch: Batch, targets: Sequence[Target]) -> Tensor:
        """The rows are consecutive sentences of some texts, in reading order."""
        loss, windows = self.score_entities(batch, targets)
        return sum(map(self._compute_relation_loss, windows), loss)

    def score_entities(
        self, batch: Batch, targets: Sequence[Target]
    ) -> tuple[Tensor, list[EntityPairs]]:
        """The other losses, and the labelled entities' logits in each window of mentions."""
        loss, states = self._encode_spans(batch, targets)
        if not len(states):
            return loss + self.model.embed_spans(states).sum(), []
        cells = [(row, cell) for row, target in enumerate(targets) for cell in sorted(target.spans)]
        spans = np.array([(row, *cell) for row, cell in cells], np.int32)
        texts, first_tokens = np.ascontiguousarray(batch.windows[:, [TEXT, FIRST]].T)
        keys = describe_mentions(spans, batch.ids, texts, first_tokens)
        keys["is_reference"] = [cell in targets[row].references for row, cell in cells]
        entities = np.array([targets[row].entities[cell] for row, cell in cells])

        vectors = self.model.embed_spans(states)
        is_reference = self.to_tensor(keys["is_reference"] > 0)
        loss = loss + F.softplus(torch.where(is_reference, -vectors[:, 0], vectors[:, 0])).sum()

        windows = MentionWindows.plan(keys)
        length, rows = int(windows.counts.max()), np.arange(len(windows.counts))
        indices, positions, layouts = windows.build_inputs(rows[:, None] * [1, 1, 0], length)
        is_real = np.arange(length) < windows.counts[:, None]
        logits, antecedents = self.model.score_mentions(
            vectors[self.to_tensor(indices), 1:], self.to_tensor(positions), self.to_tensor(layouts)
        )
        documents = [targets[row].document for row in spans[indices[:, 0], 0]]
        entities = np.where(is_real, entities[indices], UNRESOLVED)
        is_named = is_real & (keys["is_reference"][indices] == 0)
        loss = loss + self._compute_antecedent_loss(antecedents, entities, is_named, documents)
        return loss, self._pool_logits(logits, entities, documents)

    def _encode_spans(self, batch: Batch, targets: Sequence[Target]) -> tuple[Tensor, Tensor]:
        """The table model's loss, and the states at both ends of each labelled span."""
        loss, is_frozen = self.to_tensor(0.0), self.recipe.freezes_sentence_model
        by_window, lengths = self.cached_spans if is_frozen else {}, count_tokens(batch.features)
        keys = [
            (batch.ids[row, :n].tobytes(), batch.features[row, :n].tobytes(), *sorted(t.spans))
            for row, (n, t) in enumerate(zip(lengths.tolist(), targets, strict=True))
        ]
        missing = np.array([row for row, key in enumerate(keys) if key not in by_window], np.int64)
        for rows in _group_rows(missing, lengths):
            length, selected = int(lengths[rows[0]]), [targets[row] for row in rows]
            group = batch.select_rows(rows)
            ids, features = (
                np.ascontiguousarray(x[:, :length]) for x in (group.ids, group.features)
            )
            group = Batch(group.windows, ids, features, group.usable)
            if is_frozen:
                states = self._encode_frozen(group)
            else:
                outputs = self.session.run(self.head.encoder, **group.encoder_inputs)
                states = outputs["states"]
                loss = loss + self.compute_table_losses(group, selected, *outputs.values())
            spans = [(i, *cell) for i, t in enumerate(selected) for cell in sorted(t.spans)]
            ends = get_span_state_indices(np.array(spans, np.int32).reshape(-1, 3), length)
            both = F.embedding(self.to_tensor(ends), states).flatten(1)
            parts = both.split([len(target.spans) for target in selected])
            by_window.update(zip((keys[row] for row in rows), parts, strict=True))
        states = torch.cat([by_window[key] for key in keys]).float()
        return loss, self.model.dropout(states) if is_frozen else states

    @torch.no_grad()
    def _encode_frozen(self, batch: Batch) -> Tensor:
        self.model.encoder.eval()
        states: Tensor = self.model.encoder(
            self.to_tensor(batch.ids), self.to_tensor(batch.features)
        )[0]
        return states.flatten(0, 1).half()

    def _compute_antecedent_loss(
        self,
        logits: Tensor,
        entities: np.ndarray,
        is_named: np.ndarray,
        documents: Sequence[DocumentTarget],
    ) -> Tensor:
        """A mention points to any earlier name of its entity, or to itself if there is none."""
        length = entities.shape[1]
        is_self = np.eye(length, dtype=np.bool_)
        is_candidate = np.tri(length, k=-1, dtype=np.bool_) & is_named[:, None]
        is_gold = is_candidate & (entities[:, :, None] == entities[:, None])
        is_gold |= is_self & ~is_gold.any(2, keepdims=True)
        is_known = [
            [e in d.clustered for e in row]
            for d, row in zip(documents, entities.tolist(), strict=True)
        ]
        every, gold = (
            torch.where(self.to_tensor(mask), logits, MASKED).logsumexp(2)
            for mask in (is_candidate | is_self, is_gold)
        )
        return ((every - gold) * self.to_tensor(is_known)).sum()

    def _pool_logits(
        self, logits: Tensor, entities: np.ndarray, documents: Sequence[DocumentTarget]
    ) -> list[EntityPairs]:
        sums = (POOLING_SHARPNESS * logits).clamp(-MAX_EXPONENT, MAX_EXPONENT).exp()
        results = []
        for window_sums, row, document in zip(sums.unbind(), entities, documents, strict=True):
            if len(ids := np.unique(row[row != UNRESOLVED])) > 1:
                membership = self.to_tensor(ids[:, None] == row).float()
                with torch.autocast(logits.device.type, enabled=False):
                    by_subject = (membership @ window_sums.flatten(1)).unflatten(1, (len(row), -1))
                    pooled = (membership @ by_subject).log() / POOLING_SHARPNESS
                results.append(EntityPairs(document, ids.tolist(), pooled))
        return results

    def _compute_relation_loss(self, pairs: EntityPairs) -> Tensor:
        document, index = pairs.document, {entity: i for i, entity in enumerate(pairs.entities)}
        positive = np.zeros(pairs.logits.shape, np.bool_)
        shift = np.tile(self.compute_negative_shifts(document), (len(index), len(index), 1))
        for subject, object_ in document.judged_pairs:
            if subject in index and object_ in index:
                shift[index[subject], index[object_]] = 0
        shift[np.diag_indices(len(index))] = MASKED
        for subject, relation, object_ in document.facts:
            if subject in index and object_ in index:
                positive[index[subject], index[object_], self.relations[relation]] = True
        return compute_multilabel_loss(
            pairs.logits, self.to_tensor(positive), self.to_tensor(shift)
        )


def _group_rows(rows: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Groups of rows of similar length, each longest first, so that little is padding."""
    groups: list[list[int]] = []
    for row in sorted(rows.tolist(), key=lambda row: -lengths[row]):
        longest = lengths[groups[-1][0]] if groups else 0
        if not groups or (
            lengths[row] < MIN_GROUP_FILL * longest
            and longest * len(groups[-1]) >= MIN_GROUP_TOKENS
        ):
            groups.append([])
        groups[-1].append(row)
    return list(map(np.array, groups))
