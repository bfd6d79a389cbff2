"""The single-table paper's loss, over every cell of its table."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from triplefx.runtime.heads.base import count_tokens
from triplefx.text.windows import Batch
from triplefx.train.losses.base import Loss
from triplefx.train.oracle import build_gold_tables
from triplefx.train.targets import Target


class PaperLoss(Loss):
    def __call__(self, batch: Batch, targets: Sequence[Target]) -> Tensor:
        tables = self.head.compute_tables(self.session, batch)
        lengths, size = count_tokens(batch.features), tables.shape[1]
        positive = self.to_tensor(build_gold_tables(targets, self.relations, lengths, size))
        present = self.to_tensor(np.arange(size) < lengths[:, None] + len(self.relations))
        weights = torch.where(positive, 1, self.get_negative_weights(targets)[:, None, None])
        loss = (
            self.compute_cross_entropy
            if "cross-entropy" in self.model.spec.ablations
            else self.compute_focal_loss
        )
        return loss(tables, positive, weights * (present[:, :, None] & present[:, None, :]))
