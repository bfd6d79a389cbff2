"""A bidirectional RNN whose output is independent of padding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CELLS = {"GRU": nn.GRU, "LSTM": nn.LSTM}


class BiRnn(nn.Module):
    """Each direction is an RNN of its own, and the backward one reads each row reversed within its
    length. Both reach the padding last, and no length is copied from the GPU."""

    def __init__(self, cell: str, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.ModuleList(CELLS[cell](size, width // 2) for _ in range(2))
            for size in [inputs] + [width] * (layers - 1)
        )

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """(rows, tokens, inputs) to (rows, tokens, width). Outputs at padding are undefined."""
        rows, tokens, _ = states.shape
        steps = torch.arange(tokens, device=states.device)[:, None]
        mirrored = torch.where(steps < lengths, lengths - 1 - steps, steps)
        order = mirrored * rows + torch.arange(rows, device=states.device)

        def mirror(values: Tensor) -> Tensor:
            return F.embedding(order, values.flatten(0, 1))

        states = states.float().transpose(0, 1)
        with torch.autocast("cuda", enabled=False):  # it would run cuDNN's RNNs in FP16
            for layer in self.layers:
                forwards, backwards = layer.children()
                states = torch.cat([forwards(states)[0], mirror(backwards(mirror(states))[0])], -1)
        return states.transpose(0, 1)
