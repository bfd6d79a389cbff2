"""The model that training starts from."""

import torch
from torch import Tensor

from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.model.encoder import Model
from triplefx.registry import load_component
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer


def initialize_from_encoder(
    tokenizer: TextTokenizer, weights: dict[str, Tensor], spec: ModelSpec
) -> Model:
    model: Model = load_component(spec.kind, "model")(spec).eval()
    token_features = weights["shapes.weight"][: model.encoder.shapes.num_embeddings]
    model.encoder.load_state_dict({**weights, "shapes.weight": token_features})
    with torch.no_grad():
        model.initialize_head(tokenizer)
    return model


def initialize_from_checkpoint(
    tokenizer: TextTokenizer, source: Checkpoint, spec: ModelSpec
) -> Model:
    """Copy every weight. Relations and types are matched by name; new ones are initialized."""
    source_weights = source.weights
    model = initialize_from_encoder(tokenizer, source.build_model().encoder.state_dict(), spec)
    labels = dict.fromkeys(model.relation_layers, (spec.relations, source.spec.relations))
    labels["types"] = spec.entity_types, source.spec.entity_types
    for name, tensor in model.state_dict().items():
        if name not in source_weights:  # the mention layers, when `source` is a table model
            continue
        if (layer := name.split(".")[0]) not in labels:
            tensor.copy_(source_weights[name])
            continue
        target_labels, source_labels = labels[layer]
        for row, label in enumerate(target_labels):
            if label in source_labels:
                tensor[row] = source_weights[name][source_labels.index(label)]
    return model
