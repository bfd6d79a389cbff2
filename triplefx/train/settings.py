"""Training settings, and the initial model that they select."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from triplefx.artifacts.loader import ModelName, open_model
from triplefx.errors import UsageError
from triplefx.model.encoder import Model
from triplefx.model.pretrained import load_encoder
from triplefx.presets import PRESETS, Preset
from triplefx.spec import EncoderConfig, ModelSpec, Unit
from triplefx.text.pretrained import load_tokenizer
from triplefx.text.tokens import TextTokenizer
from triplefx.train.initialization import initialize_from_checkpoint, initialize_from_encoder


@dataclass(frozen=True)
class Settings:
    preset: str | None = None
    encoder: str | None = None
    epochs: int | None = None
    init: ModelName = None
    unit: Unit | None = None
    seed: int = 0
    device: str | None = None
    threads: int | None = None
    ablations: Sequence[str] = ()
    layers: int | None = None
    inner_width: int | None = None
    teacher: ModelName = None
    recipe: dict[str, Any] = field(default_factory=dict)  # overrides of the preset's recipe


def choose_preset(settings: Settings, source: ModelSpec | None) -> Preset:
    """The named preset, else the first for the kind of model that `init` names."""
    is_document = source is not None and source.kind == "document"  # see `choose_head`
    kind = source.kind if source and not is_document else "table"
    name = settings.preset or next(name for name, p in PRESETS.items() if p.kind == kind)
    preset, ablations = PRESETS[name], set(settings.ablations)
    if source and (preset.kind != kind or ablations not in (set(), set(source.ablations))):
        raise UsageError(
            f"`init` is a {source.kind} model, which cannot change. Omit `preset` and `ablation`."
        )
    if ablations and preset.kind != "paper":
        raise UsageError('`ablation` applies only to `preset="paper"`. Add that.')
    if "no-outer" in ablations and ablations & {"no-inner", "bilstm"}:
        raise UsageError("no-outer leaves only the inner scores, and no RNN. Omit one `ablation`.")
    return preset


@dataclass(frozen=True)
class InitialModel:
    """A pretrained encoder, or the model that `init` names."""

    preset: Preset
    encoder: str
    encoder_config: EncoderConfig
    ablations: list[str]
    tokenizer: TextTokenizer
    build: Callable[[ModelSpec], Model]


def load_initial_model(settings: Settings) -> InitialModel:
    if settings.init:
        source = open_model(settings.init).load_checkpoint()
        old, tokenizer = source.spec, TextTokenizer(source.tokenizer)
        preset, build = (
            choose_preset(settings, old),
            partial(initialize_from_checkpoint, tokenizer, source),
        )
        return InitialModel(preset, old.encoder, old.architecture, old.ablations, tokenizer, build)
    preset = choose_preset(settings, None)
    encoder = settings.encoder or preset.encoder
    (encoder_config, weights), tokenizer = load_encoder(encoder), load_tokenizer(encoder)
    name = Path(encoder).name if Path(encoder).exists() else encoder  # keep local paths private
    ablations = sorted(set(settings.ablations))
    return InitialModel(
        preset,
        name,
        encoder_config,
        ablations,
        tokenizer,
        partial(initialize_from_encoder, tokenizer, weights),
    )
