"""Recording the range of each linear layer's inputs, from which export derives INT8 scales."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def record_input_ranges(model: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Yield a dict that gets each executed layer's minimum and maximum input, (2, inputs)."""
    ranges: dict[str, Tensor] = {}

    def record_inputs(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].flatten(0, -2).float()
        if len(values):
            ranges[name] = compute_range(values, ranges.get(name, values[:0]))

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear):
                hooks.enter_context(module.register_forward_pre_hook(partial(record_inputs, name)))
        yield ranges


def compute_range(*parts: Tensor) -> Tensor:
    """The minimum and maximum of each column over the rows of all `parts`."""
    values = torch.cat(parts)
    return torch.stack([values.amin(0), values.amax(0)])
