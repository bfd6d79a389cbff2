"""What a bundle and a checkpoint file both provide."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triplefx.spec import ModelSpec

if TYPE_CHECKING:
    from triplefx.artifacts.checkpoint import Checkpoint

BUNDLED = Path(__file__).parent.parent / "bundled"


class StoredModel(ABC):
    path: Path
    spec: ModelSpec
    probe: dict[str, Any] | None  # probe inputs with their reference outputs, if any are stored

    @property
    def name(self) -> str:
        return "bundled" if self.path == BUNDLED else str(self.path)

    @property
    @abstractmethod
    def fingerprint(self) -> str | int:
        """It differs between any two models whose output can differ."""

    @abstractmethod
    def read_tokenizer(self) -> str:
        """The tokenizer's JSON definition."""

    @abstractmethod
    def load_checkpoint(self) -> "Checkpoint":
        """The model as PyTorch tensors."""
