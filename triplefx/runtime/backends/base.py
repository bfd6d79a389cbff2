"""The interface of a back end."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from triplefx.stage import Session


@dataclass
class BatchPolicy:
    """How a back end needs its input grouped."""

    batch_tokens: int = 512
    chunk_characters: int = 160_000  # of texts that are sorted by length together
    length_step: int = 1

    def pad_lengths(self, lengths: np.ndarray, window: int) -> np.ndarray:
        """A padded length depends on its window alone, so other texts cannot change rounding."""
        padded: np.ndarray = np.minimum(window, lengths + -lengths % self.length_step)
        return padded


class Backend(ABC):
    name: str
    precision: str
    policy: BatchPolicy
    device = "cpu"
    concurrency = 1  # how many batches run at once
    has_fused_stages = False

    @abstractmethod
    def acquire_session(self) -> AbstractContextManager[Session]:
        """A session for one batch. Any number of threads may call it at once."""

    @abstractmethod
    def close(self) -> None:
        """Release the model's memory."""
