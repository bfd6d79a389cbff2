"""Invented, model-labelled data, and tiny encoders that need no network."""

import json
import random
import re
import string
import subprocess
import sys
from contextlib import contextmanager

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

PEOPLE = [f"{a} {b}" for a in ("Ada", "Tom", "Mira", "Jon") for b in ("Venn", "Ilk", "Sato")]
FIRMS = ["Norvale Rail", "Orbis Motors", "Ember", "Kestrel Air Group", "Brightwater"]
CITIES = ["Porto", "Ghent", "Faro", "Oslo", "New Harbour", "Lyon"]
TEMPLATES = [
    ("{F} is based in {C}.", ["F based_in C"]),
    ("{P} was born in {C}.", ["P born_in C"]),
    ("{P} works for {F}, which is based in {C}.", ["P works_for F", "F based_in C"]),
    ("{P}, born in {C}, now works for {F}.", ["P born_in C", "P works_for F"]),
    ("{P} once visited {C}.", []),
    ("It rained all week.", []),
]
TYPES = {"P": "PER", "F": "ORG", "C": "LOC"}


def generate_examples(count, seed):
    generator = random.Random(seed)
    for _ in range(count):
        template, triples = generator.choice(TEMPLATES)
        names = dict(zip("PFC", map(generator.choice, (PEOPLE, FIRMS, CITIES)), strict=True))
        spans = {key: {"text": name, "type": TYPES[key]} for key, name in names.items()}
        yield {
            "text": template.format(**names),
            "triples": [
                {"subject": spans[s], "relation": r, "object": spans[o]}
                for s, r, o in map(str.split, triples)
            ],
        }


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def get_keys(triples):
    return {(t["subject"]["text"], t["relation"], t["object"]["text"]) for t in triples}


def wordpiece(lowercase):
    known = " ".join([*PEOPLE, *FIRMS, *CITIES, *(template for template, _ in TEMPLATES)])
    words = re.findall(r"\w+", known.lower() if lowercase else known)
    letters = string.ascii_letters + string.digits
    pieces = [*letters, *string.punctuation, *(f"##{letter}" for letter in letters)]
    names = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces, *words])
    tokenizer = Tokenizer(models.WordPiece({n: i for i, n in enumerate(names)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(list(names)[:5])
    return tokenizer


def byte_level():
    names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ĠP"]
    tokenizer = Tokenizer(models.BPE({n: i for i, n in enumerate(names)}, [("Ġ", "P")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(names[:4])
    return tokenizer


def save_encoder(directory, family="bert"):
    import torch
    import transformers

    tokenizer = byte_level() if family == "roberta" else wordpiece(lowercase=True)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 128}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=130,
        **inner,
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)
    return directory


def build_command(*arguments):
    return [sys.executable, "-m", "triplefx", *map(str, arguments)]


def run_process(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, timeout=200, **options)


@contextmanager
def run_server(*options):
    """A `tfx serve` on a free loopback port. Gives its process and its address."""
    arguments = build_command("serve", "--port", 0, *options)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(line for line in process.stderr if "serving on" in line).split()[-1]
        finally:
            process.terminate()
