"""Fetching a Hugging Face encoder's tokenizer."""

from tokenizers import Tokenizer

from triplefx.errors import TfxError, import_optional
from triplefx.text.tokens import TextTokenizer

# Without tokenizer files, transformers builds a tokenizer that has only the special tokens.
MIN_VOCABULARY_SIZE = 20


def load_tokenizer(encoder: str) -> TextTokenizer:
    transformers = import_optional("transformers", "train", "reading an encoder's tokenizer")
    transformers.logging.set_verbosity_error()
    try:
        pretrained = transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        backend = Tokenizer.from_str(pretrained.backend_tokenizer.to_str())
        if backend.get_vocab_size() < MIN_VOCABULARY_SIZE:
            raise TfxError(
                f"the encoder {encoder} has no tokenizer vocabulary, so every word would be "
                "unknown. Save its tokenizer files, such as tokenizer.json, in the same directory."
            )
        return TextTokenizer.from_pretrained(backend)
    except (OSError, ValueError, AttributeError) as error:
        raise TfxError(
            f"cannot load a BERT- or RoBERTa-style tokenizer for {encoder}: "
            f"{str(error).splitlines()[0]} "
            "Give `encoder` a Hugging Face model name, or a directory that holds one."
        ) from error
