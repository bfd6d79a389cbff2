"""The training loop, which gives the same result after an interruption and a resume."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from triplefx.artifacts.checkpoint import Checkpoint, save_tensors
from triplefx.datasets.examples import Example
from triplefx.errors import TfxError
from triplefx.evaluation.evaluate import evaluate
from triplefx.evaluation.scoring import LOWEST_THRESHOLD, Score
from triplefx.extractor import Extractor
from triplefx.model.encoder import Model
from triplefx.model.ranges import record_input_ranges
from triplefx.presets import Recipe
from triplefx.registry import load_component
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import TEXT, Batch, get_window_lengths, make_batch
from triplefx.train.adversarial import perturb_second_pass
from triplefx.train.calibration import calibrate_scores
from triplefx.train.joining import join_windows
from triplefx.train.targets import Corpus, Target

BATCH_TOKENS, MAX_DOCUMENT_TOKENS = 640, 1024
WARMUP = 0.06
SAVE_INTERVAL_SECONDS = 120
CALIBRATION_BATCH_COUNT = 24
# The learning rate's multiplier, given the completed fraction of training.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: min(progress / WARMUP, (1 - progress) / (1 - WARMUP)),
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1,
}


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    dev: Score
    threshold: float
    is_best: bool


def compute_encoder_rate(width: int) -> float:
    """2e-4 at MiniLM's width and 7e-5 at BERT-base's: wider layers need smaller steps."""
    return float(min(1e-3, 2e-4 * (384 / width) ** 1.5))


def group_parameters(model: Model, recipe: Recipe) -> list[tuple[float, list[Tensor]]]:
    """The trained parameters with their learning rates: the encoder's, and then the head's."""
    top_rate, layers = (
        recipe.encoder_rate or compute_encoder_rate(model.encoder_config.width),
        model.encoder_config.layers,
    )
    by_rate: dict[float, list[Tensor]] = {}
    for name, parameter in model.encoder.named_parameters():
        depth = layers - 1 - int(name.split(".")[1]) if name.startswith("layers.") else layers
        if parameter.requires_grad:
            by_rate.setdefault(top_rate * recipe.layer_decay**depth, []).append(parameter)
    head: list[Tensor] = [p for n, p in model.named_parameters() if not n.startswith("encoder.")]
    return [*by_rate.items(), (recipe.head_rate, head)]


def select_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    features = torch.cpu.get_capabilities()
    return "bf16" if features.get("avx512_bf16") or features.get("amx_bf16") else "fp32"


def plan_batches(lengths: np.ndarray, tokens: float, seed: int, epoch: int) -> list[np.ndarray]:
    """Shuffled batches of windows of about one length. Every epoch has equally many."""
    random = np.random.default_rng([seed, epoch])
    order = np.argsort(lengths + random.uniform(0, 3, len(lengths)))
    count = min(len(order), math.ceil(lengths.sum() / tokens))
    shares = np.cumsum(lengths[order]) * count // (lengths.sum() + 1)
    batches = np.split(order, np.flatnonzero(np.diff(shares)) + 1)
    return [batches[index] for index in random.permutation(len(batches))]


def plan_document_batches(
    texts: np.ndarray, lengths: np.ndarray, tokens: float, seed: int, epoch: int
) -> list[np.ndarray]:
    """As `plan_batches`, with each text's windows together, up to MAX_DOCUMENT_TOKENS of them."""
    starts = np.cumsum(lengths) - lengths
    parts = (starts - starts[np.searchsorted(texts, texts)]) // MAX_DOCUMENT_TOKENS
    cuts = np.flatnonzero(np.diff(texts) | np.diff(parts)) + 1
    groups = np.split(np.arange(len(texts)), cuts)
    batches = plan_batches(np.add.reduceat(lengths, [0, *cuts]), tokens, seed, epoch)
    return [np.sort(np.concatenate([groups[index] for index in batch])) for batch in batches]


@dataclass
class Trainer:
    model: Model
    recipe: Recipe
    tokenizer: TextTokenizer
    corpus: Corpus
    dev: Sequence[Example]
    epochs: int
    seed: int
    output: Path
    state_path: Path
    provenance: dict[str, Any]  # goes into the checkpoint and the saved state

    def __post_init__(self) -> None:
        self.device, self.spec, recipe = self.model.device, self.model.spec, self.recipe
        self.precision = select_precision(self.device)
        self.lengths = get_window_lengths(self.corpus.windows) + self.spec.prompt_count
        self.batch_windows = recipe.batch_windows or BATCH_TOKENS / self.lengths.mean()
        tokens = self.batch_windows * self.lengths.mean()
        plan = plan_batches
        if self.spec.kind == "document":
            plan = partial(plan_document_batches, self.corpus.windows[:, TEXT])
        self.plans = [plan(self.lengths, tokens, self.seed, epoch) for epoch in range(self.epochs)]
        self.steps = sum(map(len, self.plans))
        self.step, self.best_f1, self.epoch_loss = 0, -1.0, 0.0
        # Frozen word vectors halve the optimizer's work, and keep unseen words comparable.
        self.model.encoder.words.requires_grad_(recipe.trains_words)
        self.rates, groups = zip(*group_parameters(self.model, recipe), strict=True)
        self.trained = [parameter for group in groups for parameter in group]
        self.optimizer = torch.optim.AdamW(
            [{"params": group} for group in groups], weight_decay=recipe.weight_decay, fused=True
        )
        self.losses = self._create_losses(recipe)

    def count_passes(self, steps: int) -> int:
        """The number of forward passes in the first `steps` steps. An adversarial step has two."""
        return steps + max(0, steps - int(self.steps * (1 - self.recipe.adversarial_share)))

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.step, self.best_f1, self.epoch_loss = state["progress"]
        if not self.output.exists():
            self.best_f1 = -1.0
        # Another release may plan fewer steps for the same data. One step must then remain, so
        # that the last epoch is scored and a checkpoint is written.
        if state.get("step_count") != self.steps or not self.output.exists():
            self.step = min(self.step, self.steps - 1)

    def run(self, on_step: Callable[[int], object], on_epoch: Callable[[Epoch], None]) -> None:
        self._save_state()
        first_step = 0
        for number, plan in enumerate(self.plans, 1):
            remaining = plan[self.step - first_step :]
            first_step += len(plan)
            self.model.train()
            for index, rows in enumerate(remaining):
                if index and time.monotonic() - self.saved_at > SAVE_INTERVAL_SECONDS:
                    self._save_state()
                passes = self.count_passes(self.step + 1) - self.count_passes(self.step)
                self._run_step(rows, passes)
                on_step(passes)
            if remaining:
                epoch = self._finish_epoch(number)
                self._save_state()
                on_epoch(epoch)
        self.state_path.unlink()

    def make_batch(self, rows: np.ndarray) -> tuple[Batch, list[Target]]:
        draw = np.random.default_rng([self.seed, *rows]).random()
        is_joined = self.spec.unit == "passage" and draw < self.recipe.joined_share
        tokens, windows, targets = join_windows(
            self.corpus, rows, self.spec.window if is_joined else 0
        )
        length = int(get_window_lengths(windows).max())
        return make_batch(self.tokenizer, tokens, windows, length), targets

    def _create_losses(self, recipe: Recipe) -> Callable[..., Tensor]:
        losses: Callable[..., Tensor] = load_component(self.spec.kind, "loss")(self.model, recipe)
        return losses

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def _compute_loss(self, batch: Batch, targets: list[Target]) -> Tensor:
        with self._autocast():
            return self.losses(batch, targets)

    def _run_step(self, rows: np.ndarray, passes: int) -> None:
        torch.manual_seed(self.seed * 1_000_003 + self.step)  # dropout is the same after a resume
        progress = (self.step + 0.5) / self.steps
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * SCHEDULES[self.recipe.schedule](progress)
        batch, targets = self.make_batch(rows)
        with perturb_second_pass(self.model.encoder.norm) if passes > 1 else nullcontext():
            for _ in range(passes):
                loss = self._compute_loss(batch, targets) / passes
                if not loss.isfinite():
                    raise TfxError(
                        f"the loss overflowed at step {self.step}. Start again with another `seed`."
                    )
                (loss / self.batch_windows).backward()
                self.epoch_loss += loss.item() / len(self.lengths)
        nn.utils.clip_grad_norm_(self.trained, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=False)  # fresh buffers cost page faults
        self.step += 1

    def _finish_epoch(self, number: int) -> Epoch:
        self.model.eval()
        fixed_threshold = self.recipe.threshold
        with Extractor(self.spec, self.tokenizer, TorchBackend(self.model)) as extractor:
            texts = [example.text for example in self.dev]
            predictions = extractor.extract(texts, threshold=fixed_threshold or LOWEST_THRESHOLD)
        evaluation = evaluate(self.dev, predictions, threshold=0.0 if fixed_threshold else "best")
        threshold, dev = fixed_threshold or evaluation.threshold, evaluation.score
        epoch = Epoch(number, self.epoch_loss, dev, threshold, dev.f1 >= self.best_f1)
        self.epoch_loss = 0.0
        if epoch.is_best:
            self.best_f1 = dev.f1
            spec = replace(self.spec, threshold=threshold)
            Checkpoint(
                calibrate_scores(spec, evaluation.gold, evaluation.scores, bool(fixed_threshold)),
                self.tokenizer.definition,
                self.model.state_dict(),
                self._measure_input_ranges(),
                {
                    **self.provenance,
                    "epoch": number,
                    "dev_f1": dev.f1,
                    "dev_f1_interval": list(map(float, evaluation.f1_interval)),
                },
            ).save(self.output)
        return epoch

    def _measure_input_ranges(self) -> dict[str, Tensor]:
        """Stored in the checkpoint, so that export can choose INT8 scales without the data."""
        losses = self._create_losses(replace(self.recipe, freezes_sentence_model=False))
        with record_input_ranges(self.model) as ranges, self._autocast():
            for rows in self.plans[0][:CALIBRATION_BATCH_COUNT]:
                losses(*self.make_batch(rows))
        # A tagger's layers do not run on batches without a positive relation.
        return {
            name: ranges.get(name, torch.zeros(2, module.in_features))
            for name, module in self.model.named_modules()
            if isinstance(module, nn.Linear)
        }

    def _save_state(self) -> None:
        state = {
            "provenance": self.provenance,
            "weights": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "progress": [self.step, self.best_f1, self.epoch_loss],
            "step_count": self.steps,
        }
        save_tensors(self.state_path, "training state", state)
        self.saved_at = time.monotonic()
