"""The spaCy component: `nlp.add_pipe("triplefx")` fills `doc._.triples`.

spaCy imports this module through an entry point whenever it creates any pipeline, so importing it
must be fast and must not register the extension, whose name another library may use.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

import triplefx
from triplefx.errors import TfxError
from triplefx.records import Triple

# spaCy's standard key for a Doc extension. The value is a list of dicts, since spaCy serialises
# `user_data` with msgpack, both to disk and between processes.
USER_DATA_KEY: Any = ("._.", "triples", None, None)


class TripleComponent:
    """Sets `doc._.triples` to a list of `Triple`, whose offsets index `doc.text`."""

    def __init__(self, extractor: "triplefx.Extractor") -> None:
        register_extension()
        self.extractor = extractor

    def __call__(self, doc: Doc) -> Doc:
        _set_triples(doc, self.extractor.extract(doc.text))
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            results = self.extractor.extract([doc.text for doc in batch])
            for doc, triples in zip(batch, results, strict=True):
                _set_triples(doc, triples)
                yield doc


@Language.factory(
    "triplefx",
    assigns=["doc._.triples"],
    default_config={
        "model": None,
        "backend": "auto",
        "precision": None,
        "device": None,
        "threads": None,
        "batch_tokens": None,
        "threshold": None,
        "relations": None,
    },
)
def create_component(
    nlp: Language,
    name: str,
    model: str | None,
    backend: str,
    precision: str | None,
    device: str | None,
    threads: int | None,
    batch_tokens: int | None,
    threshold: float | None,
    relations: list[str] | str | None,
) -> TripleComponent:
    """The keys of `config` are the parameters of `Extractor.load`."""
    extractor = triplefx.Extractor.load(
        model,
        backend,
        precision=precision,
        device=device,
        threads=threads,
        batch_tokens=batch_tokens,
        threshold=threshold,
        relations=relations,
    )
    return TripleComponent(extractor)


def register_extension() -> None:
    """Define `doc._.triples`. Call it to read stored Docs without loading a model."""
    if not Doc.has_extension("triples"):
        Doc.set_extension("triples", getter=_get_triples, setter=_set_triples)
    elif Doc.get_extension("triples")[2] is not _get_triples:
        raise TfxError(
            "other code has already defined the spaCy extension doc._.triples. Rename that "
            'extension, or call Doc.remove_extension("triples") first.'
        )


def _get_triples(doc: Doc) -> list[Triple] | None:
    stored = doc.user_data.get(USER_DATA_KEY)
    return None if stored is None else msgspec.convert(stored, list[Triple])


def _set_triples(doc: Doc, triples: Iterable[Triple]) -> None:
    doc.user_data[USER_DATA_KEY] = [triple.to_dict() for triple in triples]
