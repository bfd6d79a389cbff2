"""Reading what earlier releases stored. No other module knows an old format.

| Format | Adds to the previous one |
|---|---|
| 2 | the head and its ablations, the manifest's fingerprint, and the training recipe |
| 3 | the encoder's activation, and the recipe's joined and adversarial shares |
| 4 | the calibration of scores, which is the identity for older formats; the document head |
"""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from triplefx.errors import TfxError
from triplefx.presets import Recipe

FORMAT_VERSION = 4

Fields = dict[str, Any]


def compute_fingerprint(checksums: dict[str, int], model: Fields) -> str:
    return hashlib.sha256(json.dumps([checksums, model]).encode()).hexdigest()


def migrate_manifest(path: Path, fields: Fields) -> Fields:
    """`model` stays as it was stored, since the fingerprint covers it. `spec` is its migration."""
    _check_version(path, fields["version"])
    if fields["version"] == 1:
        fields = {
            **fields,
            "fingerprint": compute_fingerprint(fields["checksums"], fields["model"]),
        }
    return {**fields, "spec": _migrate_spec(fields["model"])}


def migrate_tensor_file(path: Path, fields: Fields) -> Fields:
    """A checkpoint or a training state, without its version."""
    fields = dict(fields)
    _check_version(path, fields.pop("version"))
    if "spec" in fields:
        fields["spec"] = _migrate_spec(fields["spec"])
    for key in ("training", "provenance"):
        if run := fields.get(key):
            recipe = asdict(Recipe()) | run.get("recipe", {})
            fields[key] = {"design": "table", **run, "recipe": recipe}
    return fields


def _migrate_spec(spec: Fields) -> Fields:
    architecture = {"activation": "gelu", **spec["architecture"]}
    return {"kind": "table", "ablations": [], **spec, "architecture": architecture}


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise TfxError(f"{path} was written by a newer triplefx. Upgrade triplefx to open it.")
