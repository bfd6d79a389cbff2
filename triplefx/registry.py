"""The one table of heads. A component is imported on first use, since most need PyTorch."""

import pkgutil
from dataclasses import dataclass
from typing import Any, Literal

from triplefx.errors import TfxError

Component = Literal["runtime", "model", "graphs", "loss", "oracle"]


@dataclass(frozen=True)
class HeadDefinition:
    """Each field is a "module:attribute" reference."""

    runtime: str  # a `Head`: the stages, and the decoding of a batch
    model: str  # a `Model`: the PyTorch network
    graphs: str  # a mapping from each stage's name to the function that builds its ONNX graph
    loss: str  # a `Loss`
    oracle: str  # an `OracleSession`: the outputs that the training targets ask for


def _define_head(module: str, prefix: str) -> HeadDefinition:
    return HeadDefinition(
        runtime=f"triplefx.runtime.heads.{module}:{prefix}Head",
        model=f"triplefx.model.{module}:{prefix}Model",
        graphs=f"triplefx.export.graphs.{module}:STAGE_BUILDERS",
        loss=f"triplefx.train.losses.{module}:{prefix}Loss",
        oracle=f"triplefx.train.oracle:{prefix}Oracle",
    )


HEADS = {
    name: _define_head(name, name.title()) for name in ("table", "document", "paper", "cascade")
}


def load_component(head: str, component: Component) -> Any:
    if head not in HEADS:
        raise TfxError(f"this triplefx has no {head!r} head. Upgrade triplefx to open the model.")
    return pkgutil.resolve_name(vars(HEADS[head])[component])
