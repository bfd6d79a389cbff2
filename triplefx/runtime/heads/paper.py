"""The single-table paper: one table over the tokens and the prompts, then Algorithm 1."""

from typing import Any

import numpy as np

from triplefx.decoder.paper import decode_tables
from triplefx.runtime.heads.base import TABLE, Head, build_sequence_inputs, count_tokens
from triplefx.runtime.predictions import Predictions
from triplefx.spec import ModelSpec
from triplefx.stage import Session
from triplefx.text.tokens import ENDS_WORD, PROMPT, STARTS_WORD
from triplefx.text.windows import Batch


class PaperHead(Head):
    threshold_only_filters = False  # it also decides how far an entity extends

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.stages = [self.create_encoder_stage(inner=TABLE)]
        if "no-outer" not in spec.ablations:
            self.stages.append(self.create_recurrent_stage("outer", {}, outer=TABLE))

    def compute_tables(self, session: Session, batch: Batch) -> Any:
        """Equation 9, before its sigmoid. A row's prompts follow its text, then its padding."""
        rows, prompts = np.arange(len(batch.ids)), np.arange(self.spec.prompt_count)
        cells = rows[:, None], count_tokens(batch.features)[:, None] + prompts
        ids, features = (
            np.pad(array, ((0, 0), (0, len(prompts)))) for array in (batch.ids, batch.features)
        )
        ids[cells], features[cells] = prompts, PROMPT
        encoded = session.run(self.stages[0], input_ids=ids, token_shapes=features)
        if "no-outer" in self.spec.ablations:
            return encoded["inner"]
        sequences = build_sequence_inputs(features, rows)
        outer = session.run(self.stages[1], states=encoded["states"], **sequences)["outer"]
        return outer if "no-inner" in self.spec.ablations else encoded["inner"] + outer

    def decode(self, session: Session, batch: Batch, logit_thresholds: np.ndarray) -> Predictions:
        tables = self.compute_tables(session, batch)
        triples, logits = decode_tables(tables, count_tokens(batch.features), logit_thresholds)
        rows, firsts, lasts = triples[:, :1], triples[:, 2::2], triples[:, 3::2]
        is_valid = (
            (batch.features[rows, firsts] & STARTS_WORD > 0)
            & (batch.features[rows, lasts] & ENDS_WORD > 0)
            & (firsts >= batch.usable[rows, 0])
            & (lasts < batch.usable[rows, 1])
        ).all(1)
        return Predictions.from_triples(batch, triples[is_valid], logits[is_valid])

    def probe(self, session: Session, batch: Batch) -> list[np.ndarray]:
        count = count_tokens(batch.features)[-1]
        return [self.compute_tables(session, batch)[-1, :count, : count + self.spec.prompt_count]]

    def fill_table(self, session: Session, batch: Batch) -> np.ndarray:
        size = count_tokens(batch.features)[0] + self.spec.prompt_count
        table: np.ndarray = self.compute_tables(session, batch)[0, :size, :size]
        return table
