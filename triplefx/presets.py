"""The training presets."""

from dataclasses import dataclass, replace

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE, BERT_BASE_WIDTH = "google-bert/bert-base-cased", 768


@dataclass(frozen=True)
class Recipe:
    # How much to train, in tokens times encoder weights, unless `epochs` is set. It makes the
    # number of epochs suit the size of both the data and the encoder.
    work: float = 7e13
    epochs: int | None = None
    most_epochs: int = 30
    layers: int | None = None  # what the encoder is cut down to. None: it stays whole
    inner_width: int | None = None
    activation: str | None = None  # None: the encoder's own
    encoder_rate: float | None = None  # None: to suit the encoder's width
    layer_decay: float = 1  # each layer's rate, as a share of that of the layer above
    head_rate: float = 1e-3
    schedule: str = "linear"  # or "cosine" or "constant"
    batch_windows: int | None = None  # on average. None: a fixed number of tokens
    joined_share: float = 0  # of a passage model's batches, whose texts are joined to fill windows
    adversarial_share: float = 0  # the last steps, which each read their batch twice
    weight_decay: float = 0.01
    trains_words: bool = False
    # Train only a document model's mention layers. Each sentence is then encoded once.
    freezes_sentence_model: bool = False
    focal_alpha: float = 0.6
    threshold: float | None = None  # None: chosen on dev


@dataclass(frozen=True)
class Preset:
    kind: str
    encoder: str
    recipe: Recipe
    published: Recipe | None = None  # for an encoder as wide as the paper's
    tuned: Recipe | None = None  # for its own encoder alone

    def recipe_for(self, width: int, is_own: bool = False) -> Recipe:
        if self.tuned and is_own:
            return self.tuned
        return self.published if self.published and width >= BERT_BASE_WIDTH else self.recipe


JOINED = Recipe(joined_share=0.5)
TABLE = replace(JOINED, adversarial_share=0.5)
PRUNED = replace(
    TABLE,
    most_epochs=40,
    layers=5,
    inner_width=1024,
    activation="relu",
    encoder_rate=5e-4,
    layer_decay=0.8,
)
PUBLISHED = replace(JOINED, epochs=100, batch_windows=16, trains_words=True)
PRESETS = {
    "small": Preset("table", MINI_LM, TABLE, tuned=PRUNED),
    "base": Preset("table", BERT_BASE, replace(TABLE, work=3e14)),
    "paper": Preset(
        "paper",
        BERT_BASE,
        replace(JOINED, work=3e14, batch_windows=16, threshold=0.48),
        replace(PUBLISHED, encoder_rate=5e-5, head_rate=5e-5, schedule="cosine", threshold=0.48),
    ),
    "cascade": Preset(
        "cascade",
        BERT_BASE,
        replace(JOINED, most_epochs=20),
        replace(PUBLISHED, encoder_rate=2e-5, head_rate=2e-5, schedule="constant", weight_decay=0),
    ),
}
