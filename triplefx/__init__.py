"""Turn text into (subject, relation, object) triples."""

from typing import TYPE_CHECKING, Any

from triplefx.errors import TfxError
from triplefx.records import Document, Entity, Span, Triple

if TYPE_CHECKING:
    from triplefx.extractor import Extractor

__version__ = "0.4.0"
__all__ = ["Document", "Entity", "Extractor", "Span", "TfxError", "Triple", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "Extractor":  # on first use, so that `tfx --help` does not wait for Numba
        from triplefx.extractor import Extractor

        return Extractor
    raise AttributeError(f"module 'triplefx' has no attribute {name!r}")
