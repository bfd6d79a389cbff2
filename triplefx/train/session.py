"""Creating a trainer for a new or a resumed run."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from triplefx.artifacts.checkpoint import Checkpoint, load_tensors
from triplefx.artifacts.loader import ModelName, find_model
from triplefx.datasets.examples import Entity, Example
from triplefx.errors import TfxError
from triplefx.extractor import Extractor
from triplefx.files import append_suffix
from triplefx.machine import configure_allocator, get_cpu_count
from triplefx.presets import Recipe
from triplefx.runtime.backends.torch.eager import select_torch_device
from triplefx.spec import EncoderConfig
from triplefx.train.check import Report, check_dataset
from triplefx.train.loop import BATCH_TOKENS, Trainer, select_precision
from triplefx.train.prepare import choose_head, prepare, split_dev_set
from triplefx.train.pruning import prune_encoder
from triplefx.train.settings import InitialModel, Settings, load_initial_model
from triplefx.train.teacher import generate_pseudo_labels

MIN_EPOCHS = 3
MIN_STEPS = 300  # the number of updates that even a tiny data set needs
GPU_WORK_FACTOR = 10


def get_state_path(output: Path) -> Path:
    return append_suffix(output, ".state")


def compute_default_epochs(
    recipe: Recipe, encoder_config: EncoderConfig, tokens: int, speed: float = 1
) -> int:
    weights = (
        encoder_config.layers
        * encoder_config.width
        * (4 * encoder_config.width + 2 * encoder_config.inner_width)
    )
    budget_epochs = max(MIN_EPOCHS, round(speed * recipe.work / (weights * tokens)))
    minimum_epochs = min(100, MIN_STEPS * BATCH_TOKENS // tokens)
    return recipe.epochs or max(min(recipe.most_epochs, budget_epochs), minimum_epochs)


def create_trainer(
    examples: Sequence[Example],
    dev: Sequence[Example] | None,
    output: Path,
    settings: Settings,
    dev_path: Path | None = None,
    resume: bool = False,
    unlabelled: Sequence[str] = (),
) -> tuple[Trainer, Report]:
    """Return a trainer and the report on its data. `resume` restores the saved state."""
    configure_allocator()
    torch.set_num_threads(settings.threads or get_cpu_count())
    torch.manual_seed(settings.seed)
    device = select_torch_device(settings.device)
    if dev is None:
        examples, dev = split_dev_set(examples, settings.seed)

    state, previous_run = _load_previous_run(output) if resume else (None, {})
    initial = load_initial_model(settings)
    preset, tokenizer, encoder_config = initial.preset, initial.tokenizer, initial.encoder_config
    unit = settings.unit or previous_run.get("unit")
    is_same_head = previous_run.get("design") == preset.kind  # a resumed run keeps its head
    kind = preset.kind if is_same_head else choose_head(preset.kind, examples, settings.unit)
    data = prepare(examples, tokenizer, unit, kind, encoder_config)
    report = check_dataset(data, tokenizer, dev)
    if not any(target.triples for target in data.corpus.targets):
        raise TfxError("no triple in the training data can be learned. `tfx check` says why.")
    if settings.teacher:
        with _open_teacher(settings.teacher, device, settings.threads) as teacher:
            labels = generate_pseudo_labels(teacher, examples, dev, unlabelled, settings.seed)
        examples = [*examples, *labels]
        data = prepare(examples, tokenizer, data.spec.unit, kind, encoder_config)
    spec = replace(data.spec, encoder=initial.encoder, ablations=initial.ablations)
    recipe = _choose_recipe(settings, initial, previous_run)
    if kind == "document":  # a batch has several encoder passes, which a perturbation cannot span
        recipe = replace(recipe, adversarial_share=0)
    model = prune_encoder(initial.build(spec), recipe, tokenizer, data.corpus)

    tokens = len(data.corpus.tokens.ids) + spec.prompt_count * len(data.corpus.windows)
    speed = GPU_WORK_FACTOR if device.type == "cuda" else 1
    epochs = settings.epochs or compute_default_epochs(recipe, model.encoder_config, tokens, speed)
    run = {
        "data": compute_data_digest([*examples, *dev]),
        "encoder": spec.encoder,
        "unit": spec.unit,
        "seed": settings.seed,
        "design": " ".join([spec.kind, *spec.ablations]),
        "recipe": asdict(recipe),
    }
    run["epochs"] = epochs = (
        previous_run["epochs"] if previous_run and not settings.epochs else epochs
    )
    if previous_run and (changed := [key for key in run if run[key] != previous_run[key]]):
        raise TfxError(
            f"cannot resume {output}: the {' and '.join(changed)} changed since it was started. "
            "Repeat the original arguments with `resume=True`, or restart with `overwrite=True`."
        )
    provenance = {**run, "dev_file": str(dev_path.resolve()) if dev_path else None}
    trainer = Trainer(
        model.to(device), recipe, tokenizer, data.corpus, dev, epochs, settings.seed,
        output, get_state_path(output), provenance,
    )  # fmt: skip
    if state:
        trainer.restore(state)
    elif previous_run:  # the state is deleted when training ends
        trainer.step = trainer.steps
    return trainer, report


def _load_previous_run(output: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The saved state, if training is unfinished, and the run's provenance."""
    if get_state_path(output).exists():
        state = load_tensors(get_state_path(output), "training state")
        return state, state["provenance"]
    return None, Checkpoint.load(output).training if output.exists() else {}


def _choose_recipe(
    settings: Settings, initial: InitialModel, previous_run: dict[str, Any]
) -> Recipe:
    """A resumed run keeps its recipe, even if the preset's has changed since."""
    default_recipe = initial.preset.recipe_for(
        initial.encoder_config.width, not (settings.encoder or settings.init)
    )
    recipe = replace(
        Recipe(**previous_run["recipe"]) if previous_run else default_recipe, **settings.recipe
    )
    layers, inner_width = (
        settings.layers or recipe.layers,
        settings.inner_width or recipe.inner_width,
    )
    return replace(recipe, layers=layers, inner_width=inner_width)


def _open_teacher(name: ModelName, device: torch.device, threads: int | None) -> Extractor:
    path = find_model(name)
    precision = select_precision(device) if path.is_file() else None
    return Extractor.load(path, device=str(device), precision=precision, threads=threads)


def compute_data_digest(examples: Sequence[Example]) -> str:
    """Training states store this hash, so the serialized form below must never change."""

    def serialize_entity(entity: Entity) -> str:
        return (
            f"Entity(text={entity.text!a}, mentions={entity.mentions!a}, type={entity.type!a}, "
            f"had_wrong_offsets={entity.had_wrong_offsets}, labelled_as={entity.labelled_as!a})"
        )

    digest = hashlib.sha256()
    for example in examples:
        facts = ", ".join(
            f"Fact(subject={serialize_entity(fact.subject)}, relation={fact.relation!a}, "
            f"object={serialize_entity(fact.object)})"
            for fact in example.facts
        )
        entities = ", ".join(map(serialize_entity, example.entities))
        digest.update(f"({example.text!a}, [{facts}], [{entities}])".encode())
    return digest.hexdigest()
