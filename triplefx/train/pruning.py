"""Structured pruning of an encoder before training: layers and feed-forward units."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from triplefx.errors import UsageError
from triplefx.model.encoder import ACTIVATIONS, Layer, Model
from triplefx.presets import Recipe
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.runtime.heads import create_head
from triplefx.spec import EncoderConfig
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import Batch, get_window_lengths, make_batch
from triplefx.train.targets import Corpus

DAMPING = 0.02  # ridge term, relative to the mean variance: the covariance is from a sample
UNITS_PER_ITERATION = 128
SAMPLE_TOKENS = 12_000


@torch.no_grad()
def prune_encoder(model: Model, recipe: Recipe, tokenizer: TextTokenizer, corpus: Corpus) -> Model:
    """Keep the lowest layers, and in each the most salient feed-forward units."""
    original = model.encoder_config
    layers, inner_width = (
        recipe.layers or original.layers,
        recipe.inner_width or original.inner_width,
    )
    activation = recipe.activation or original.activation
    if layers > original.layers or inner_width > original.inner_width:
        raise UsageError(
            f"{model.spec.encoder} can only be pruned. Give at most `layers` {original.layers} "
            f"and `inner_width` {original.inner_width}."
        )
    model.encoder_config = replace(
        original, layers=layers, inner_width=inner_width, activation=activation
    )
    model.spec = replace(model.spec, architecture=model.encoder_config)
    model.encoder.layers = model.encoder.layers[:layers]
    if (inner_width, activation) == (original.inner_width, original.activation):
        return model
    kept_layers = [layer for layer in model.encoder.layers if isinstance(layer, Layer)]
    pre_activations: dict[nn.Module, list[Tensor]] = {layer.up: [] for layer in kept_layers}
    hooks = [
        up.register_forward_hook(
            lambda up, _, pre_activation: pre_activations[up].append(pre_activation.flatten(0, 1))
        )
        for up in pre_activations
    ]
    for batch in _sample_batches(tokenizer, corpus):
        create_head(model.spec).probe(TorchBackend(model), batch)
    for hook, layer in zip(hooks, kept_layers, strict=True):
        hook.remove()
        _prune_layer(layer, torch.cat(pre_activations.pop(layer.up)), model.encoder_config)
    return model


def _sample_batches(tokenizer: TextTokenizer, corpus: Corpus) -> Iterator[Batch]:
    lengths = get_window_lengths(corpus.windows)
    rows = np.argsort(lengths, kind="stable")[:: max(1, lengths.sum() // SAMPLE_TOKENS)]
    for batch_rows in np.array_split(rows, -(-len(rows) // 16)):
        yield make_batch(
            tokenizer, corpus.tokens, corpus.windows[batch_rows], int(lengths[batch_rows].max())
        )


def _prune_layer(layer: Layer, pre_activation: Tensor, encoder_config: EncoderConfig) -> None:
    """Remove the units that change the layer's output least, and refit the output weights by
    least squares (Hassibi and Stork's optimal brain surgeon, by whole units)."""
    outputs, width = layer.down(layer.activate(pre_activation)), encoder_config.inner_width
    layer.activate = ACTIVATIONS[encoder_config.activation]
    activations = layer.activate(pre_activation)
    mean, covariance = activations.mean(0), activations.T.cov(correction=0).double()
    damping = DAMPING * covariance.diagonal().mean()
    covariance.diagonal().add_(damping)
    cross_covariance = (outputs - outputs.mean(0)).T @ (activations - mean) / len(pre_activation)
    regression_target, units = (
        cross_covariance.double() + damping * layer.down.weight,
        torch.arange(len(mean)),
    )
    while True:
        inverse = torch.linalg.inv(covariance[units][:, units])
        weight = regression_target[:, units] @ inverse
        if len(units) == width:
            break
        saliency = weight.square().sum(0) / inverse.diagonal()
        units = units[
            saliency.topk(max(width, len(units) - UNITS_PER_ITERATION)).indices.sort().values
        ]
    layer.down.bias.copy_(outputs.mean(0) - weight.float() @ mean[units])
    layer.down.weight = nn.Parameter(weight.float().contiguous())
    layer.up.weight, layer.up.bias = (nn.Parameter(p[units]) for p in layer.up.parameters())
    layer.up.out_features = layer.down.in_features = width
