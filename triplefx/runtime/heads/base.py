"""What the heads have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from triplefx.errors import TfxError
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.predictions import Predictions
from triplefx.spec import ModelSpec
from triplefx.stage import MAX_BATCH_TOKENS, Session, ShapeProfile, Stage, TensorSpec
from triplefx.text.windows import FIRST, Batch

TOKEN_INDICES = TensorSpec(("batch", "tokens"), "int32")
ROW_INDICES = TensorSpec(("batch",), "int32")
TABLE = TensorSpec(("batch", "tokens", "tokens"))
ENCODER_INPUTS = {"input_ids": TOKEN_INDICES, "token_shapes": TOKEN_INDICES}
STATE_SIZES = {"rows": MAX_BATCH_TOKENS}

LENGTH_STEP = 16  # on a GPU, windows are padded to a multiple of it
SMALL_BATCH_ROWS, SHORT_WINDOW_TOKENS = 4, 64
MIN_PLOTTED_LOGIT = -6.0

MapBatches = Callable[..., Iterable[Any]]  # `map`, or a concurrent one


class Head(ABC):
    stages: list[Stage]
    # If so, one run at a low threshold gives the result at every higher one.
    threshold_only_filters = True

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.states = {"states": TensorSpec(("rows", spec.architecture.width), "float32", True)}

    @abstractmethod
    def decode(self, session: Session, batch: Batch, logit_thresholds: np.ndarray) -> Predictions:
        """Run a batch through the stages that are not fused."""

    def decode_fused(
        self, session: Session, batch: Batch, logit_thresholds: np.ndarray
    ) -> Predictions:
        """The result of `decode`, through the fused stages of a head that has any."""
        return self.decode(session, batch, logit_thresholds)

    def get_window_thresholds(self, logit_thresholds: np.ndarray) -> np.ndarray:
        """The thresholds for `decode`, given those for `decode_chunk`."""
        return logit_thresholds

    def decode_chunk(
        self,
        backend: Backend,
        map_batches: MapBatches,
        predictions: Predictions,
        logit_thresholds: np.ndarray,
    ) -> Predictions:
        """A second step, over the predictions of all the batches of a chunk."""
        return predictions

    @abstractmethod
    def probe(self, session: Session, batch: Batch) -> list[np.ndarray]:
        """The raw outputs of the stages that are not fused, for the last row, without padding."""

    def fill_table(self, session: Session, batch: Batch) -> np.ndarray:
        """The logits of a one-row batch, laid out as the single-table paper's table, unpadded.

        Each cell has the logit of the best triple that would turn it on.
        """
        length, relation_count = count_tokens(batch.features)[0], len(self.spec.relations)
        table = np.full((length + relation_count,) * 2, -np.inf, np.float32)
        found = self.decode(session, batch, np.full(relation_count, MIN_PLOTTED_LOGIT, np.float32))
        firsts, lasts = (
            found.mentions[field] - batch.windows[0, FIRST] + 1
            for field in ("first_token", "last_token")
        )
        for subject, object_, relation, logit in np.sort(found.pairs, order="logit").tolist():
            table[lasts[subject], lasts[object_]] = logit
            table[firsts[subject] : lasts[subject] + 1, length + relation] = logit
            table[length + relation, firsts[object_] : lasts[object_] + 1] = logit
        return table

    def create_encoder_stage(self, **outputs: TensorSpec) -> Stage:
        profiles = self.create_window_profiles()
        return Stage("encoder", ENCODER_INPUTS, outputs | self.states, profiles, is_capturable=True)

    def create_recurrent_stage(
        self, name: str, inputs: dict[str, TensorSpec], **outputs: TensorSpec
    ) -> Stage:
        inputs = self.states | {"places": TOKEN_INDICES, "lengths": ROW_INDICES} | inputs
        return Stage(name, inputs, outputs, self.create_window_profiles())

    def create_window_profiles(self) -> list[ShapeProfile]:
        """For small batches, for short windows and for long ones."""
        window, prompt_count = self.spec.window, self.spec.prompt_count

        def get_sizes(row_count: int, length: int) -> dict[str, int]:
            return {"batch": row_count, "tokens": min(length, window) + prompt_count, **STATE_SIZES}

        def count_rows(length: int) -> int:
            return MAX_BATCH_TOKENS // (length + prompt_count)

        limits = [
            ((1, 32), (SMALL_BATCH_ROWS, window)),
            ((count_rows(32), 32), (count_rows(LENGTH_STEP), SHORT_WINDOW_TOKENS)),
            ((count_rows(128), 128), (count_rows(SHORT_WINDOW_TOKENS), window)),
        ]
        minimum = {"tokens": min(window, LENGTH_STEP)}
        return [ShapeProfile(get_sizes(*a), get_sizes(*b), minimum) for a, b in limits]


def create_memory_error(backend: Backend) -> TfxError:
    return TfxError(
        f"{backend.device} has too little free memory for a single window. "
        'Free some, or use `backend="cpu"`.'
    )


def count_tokens(features: np.ndarray) -> np.ndarray:
    """The unpadded length of each row."""
    lengths: np.ndarray = (features > 0).sum(1, dtype=np.int32)
    return lengths


def build_sequence_inputs(features: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For an RNN that reads some rows of a batch: their indices in the states, and lengths."""
    length = features.shape[1]
    indices = rows[:, None] * length + np.arange(length)
    return {"places": indices.astype(np.int32), "lengths": count_tokens(features)[rows]}


def get_span_state_indices(spans: np.ndarray, length: int) -> np.ndarray:
    """From (spans, 3): row, first, last token, to both tokens' indices in the states."""
    indices: np.ndarray = spans[:, :1] * np.int32(length) + spans[:, 1:]
    return indices
