"""Reading a Hugging Face encoder into our own layers."""

from typing import Any

import torch
from torch import Tensor

from triplefx.errors import TfxError
from triplefx.spec import EncoderConfig
from triplefx.text.tokens import FEATURE_COUNT

BERT_NAMES = {
    "layer": "encoder.layer",
    "qkv": "attention.self.query attention.self.key attention.self.value",
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}
DISTILBERT_NAMES = {
    "layer": "transformer.layer",
    "qkv": "attention.q_lin attention.k_lin attention.v_lin",
    "mix": "attention.out_lin",
    "mix_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "down_norm": "output_layer_norm",
}
ROBERTA_FAMILY = ("roberta", "xlm-roberta", "camembert")
FAMILIES = ("bert", "distilbert", "electra", *ROBERTA_FAMILY)


def load_encoder(name: str) -> tuple[EncoderConfig, dict[str, Tensor]]:
    """The encoder's architecture, and a state dict for `Encoder`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        _check_family(name, transformers.AutoConfig.from_pretrained(name, trust_remote_code=False))
        model, loading_info = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise TfxError(
            f"cannot load the encoder {name}: {str(error).splitlines()[0]} "
            "Give `encoder` a Hugging Face model name, or a directory that holds one."
        ) from error
    # transformers initializes missing weights at random. The pooler is not used here.
    if missing := sorted(k for k in loading_info["missing_keys"] if not k.startswith("pooler.")):
        raise TfxError(
            f"the encoder {name} lacks {len(missing)} of the weights that its config.json "
            f"describes, such as {missing[0]}. Save it again with `save_pretrained`."
        )
    config, source = model.config, model.float().state_dict()
    names = dict(DISTILBERT_NAMES if config.model_type == "distilbert" else BERT_NAMES)
    prefix = names.pop("layer")
    first_position = config.pad_token_id + 1 if config.model_type in ROBERTA_FAMILY else 0
    words = source["embeddings.word_embeddings.weight"]
    segments = source.get("embeddings.token_type_embeddings.weight", torch.zeros_like(words[:1]))
    weights = {
        "words.weight": words,
        "positions.weight": source["embeddings.position_embeddings.weight"][first_position:],
        # Each token feature starts as segment 0, which preserves the pretrained function.
        "shapes.weight": segments[0].repeat(FEATURE_COUNT, 1),
    }
    for kind in ("weight", "bias"):
        weights[f"norm.{kind}"] = source[f"embeddings.LayerNorm.{kind}"]
        for layer in range(config.num_hidden_layers):
            for target_name, source_names in names.items():
                parts = [source[f"{prefix}.{layer}.{part}.{kind}"] for part in source_names.split()]
                weights[f"layers.{layer}.{target_name}.{kind}"] = torch.cat(parts)
    architecture = EncoderConfig(
        vocabulary=len(words),
        positions=len(weights["positions.weight"]),
        width=words.shape[1],
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        inner_width=len(weights["layers.0.up.bias"]),
        norm_epsilon=getattr(config, "layer_norm_eps", 1e-12),
    )
    return architecture, weights


def _check_family(name: str, config: Any) -> None:
    if getattr(config, "is_decoder", False):
        raise TfxError(
            f"{name} sets is_decoder in its config.json, so its attention is causal. "
            "Give `encoder` a bidirectional model."
        )
    supported = (
        config.model_type in FAMILIES
        and getattr(config, "hidden_act", getattr(config, "activation", "")) == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )
    if not supported:
        raise TfxError(
            f"{name} ({config.model_type}) does not have BERT's layers: GELU, absolute positions "
            f"and full-width embeddings. Give `encoder` one of these kinds: {', '.join(FAMILIES)}."
        )
