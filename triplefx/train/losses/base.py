"""The base class of the losses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from triplefx.presets import Recipe
from triplefx.runtime.backends.torch.eager import TensorSession
from triplefx.runtime.heads import create_head
from triplefx.text.windows import Batch
from triplefx.train.targets import Target

UNKNOWN_WEIGHT = 0.1  # of a negative cell, where the labels are incomplete


class Loss(ABC):
    def __init__(self, model: Any, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.head: Any = create_head(model.spec)
        self.session = TensorSession(model)
        self.relations = {name: index for index, name in enumerate(model.spec.relations)}
        self.types = {name: index for index, name in enumerate(model.spec.entity_types)}

    @abstractmethod
    def __call__(self, batch: Batch, targets: Sequence[Target]) -> Tensor:
        """The sum of all losses over the batch's windows."""

    def to_tensor(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self.model.device)

    def compute_focal_loss(self, logits: Tensor, positive: Tensor, weights: Tensor) -> Tensor:
        """The single-table paper's equation 11, with a gamma of 2."""
        signed_error = torch.where(positive, -logits, logits)
        balance = torch.where(positive, self.recipe.focal_alpha, 1 - self.recipe.focal_alpha)
        return (
            weights * balance * signed_error.sigmoid().square() * F.softplus(signed_error)
        ).sum()

    def compute_cross_entropy(self, logits: Tensor, positive: Tensor, weights: Tensor) -> Tensor:
        return (weights * F.softplus(torch.where(positive, -logits, logits))).sum()

    def get_negative_weights(self, targets: Sequence[Target]) -> Tensor:
        return self.to_tensor([1.0 if t.all_triples_known else UNKNOWN_WEIGHT for t in targets])
