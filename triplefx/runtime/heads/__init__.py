"""Each head's stages, and the decoding of one batch through them."""

from triplefx.registry import load_component
from triplefx.runtime.heads.base import Head
from triplefx.spec import ModelSpec


def create_head(spec: ModelSpec) -> Head:
    head: Head = load_component(spec.kind, "runtime")(spec)
    return head
