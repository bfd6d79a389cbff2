"""The one way to open a model: a bundle, a checkpoint, or a bundle on the Hugging Face Hub."""

import os
from pathlib import Path

from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.stored_model import BUNDLED, StoredModel
from triplefx.errors import TfxError, import_optional

DEFAULT_BUNDLE = Path("tfx-model")
HUB_PREFIX = "hf://"  # required, so that a mistyped path is never sent to the Hub
BUNDLE_FILE_PATTERNS = ["manifest.json", "tokenizer.json", "*.onnx", "weights*.safetensors"]

ModelName = str | os.PathLike[str] | None


def get_model_name(model: ModelName) -> str:
    """`model`, else $TFX_MODEL, else ./tfx-model, else "bundled"."""
    default = DEFAULT_BUNDLE if DEFAULT_BUNDLE.exists() else "bundled"
    return os.fspath(model or os.environ.get("TFX_MODEL") or default)


def find_model(model: ModelName) -> Path:
    name = get_model_name(model)
    if name.startswith(HUB_PREFIX):
        return _download_bundle(name.removeprefix(HUB_PREFIX))
    path = Path(name).expanduser()
    if path.exists():
        return path
    if name == "bundled":
        return BUNDLED
    source = "" if model else " (from $TFX_MODEL)"
    raise TfxError(
        f"there is no model at {path}{source}. Give a bundle made by `tfx export`, a checkpoint "
        f"made by `tfx train`, 'bundled', or {HUB_PREFIX}OWNER/NAME for a bundle on the Hub."
    )


def open_model(model: ModelName) -> StoredModel:
    path = find_model(model)
    if path.is_dir():
        return Bundle.open(path)
    import_optional("torch", "train", "reading a checkpoint")
    from triplefx.artifacts.checkpoint import CheckpointFile

    return CheckpointFile(path)


def _download_bundle(name: str) -> Path:
    """`name` is OWNER/NAME, with an optional @REVISION."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    try:
        directory = snapshot_download(
            repository, revision=revision or None, allow_patterns=BUNDLE_FILE_PATTERNS
        )
    except (OSError, ValueError) as error:
        raise TfxError(
            f"cannot download {HUB_PREFIX}{name}: {str(error).splitlines()[0]} "
            "Check the name and the connection, and set HF_TOKEN for a private model."
        ) from error
    return Path(directory)


def get_portable_name(model: ModelName) -> str:
    """A name under which another process or machine finds the same model."""
    name = get_model_name(model)
    if name.startswith(HUB_PREFIX):
        return name
    path = find_model(model)
    return "bundled" if path == BUNDLED else str(path.absolute())
