"""`tfx serve-batch`, from file to file with start-up, beside its baselines in the same run.

The baselines get every advantage. Eager PyTorch goes from file to file too, but is already loaded.
Stock BERT is the network alone, in length-sorted batches that are tokenized ahead.
"""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from torch import Tensor, nn

from benchmarks.common import (
    create_parser,
    measure_interleaved,
    read_sample_texts,
    serve_batch,
    write_input,
)
from triplefx import Extractor
from triplefx.batch.job import BatchStatistics, serve_items
from triplefx.machine import get_cpu_count
from triplefx.presets import BERT_BASE as BERT
from triplefx.readers.dispatch import read_blocks
from triplefx.runtime.backends.onnx.cpu import onnxruntime

SECONDS = 12  # for one run of serve-batch


class BareBert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(BERT, attn_implementation="eager")

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.bert(ids, mask).last_hidden_state


def export_int8_bert(
    directory: Path, example: tuple[Tensor, Tensor]
) -> onnxruntime.InferenceSession:
    from onnxruntime.quantization import quantize_dynamic

    axes = {name: {0: "batch", 1: "tokens"} for name in ("ids", "mask")}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            BareBert().eval(),
            example,
            directory / "bert.onnx",
            input_names=list(axes),
            dynamic_axes=axes,
            dynamo=False,
        )
    quantize_dynamic(directory / "bert.onnx", directory / "bert-int8.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_cpu_count()
    return onnxruntime.InferenceSession(directory / "bert-int8.onnx", options)


def serve_loaded(extractor: Extractor, source: Path) -> None:
    with source.with_suffix(".out").open("wb") as output:
        serve_items(
            extractor, read_blocks(source, "text", "auto"), output, "text", BatchStatistics()
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("others", nargs="*", help="more bundles to time")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    texts, tokenizer = (
        read_sample_texts(options.input),
        transformers.AutoTokenizer.from_pretrained(BERT),
    )
    by_length = sorted(texts, key=lambda text: len(tokenizer.tokenize(text)))
    groups = (by_length[start : start + 16] for start in range(0, len(texts), 16))
    encoded = (tokenizer(group, padding=True, return_tensors="pt") for group in groups)
    batches = [(batch["input_ids"], batch["attention_mask"]) for batch in encoded]
    feeds = [{"ids": ids.numpy(), "mask": mask.numpy()} for ids, mask in batches]

    with TemporaryDirectory() as name, torch.no_grad():
        bert, single_pass = (
            export_int8_bert(Path(name), batches[0]),
            write_input(Path(name, "once.jsonl"), texts, len(texts)),
        )
        jobs = {
            "bare BERT-base, stock INT8": (len(texts), lambda: [bert.run(None, f) for f in feeds])
        }
        for precision in ("fp32", "bf16"):
            eager = Extractor.load(options.model, "torch", precision=precision, device="cpu")
            eager.extract(texts[:100])
            jobs[f"eager {precision}"] = len(texts), partial(serve_loaded, eager, single_pass)
        baselines = list(jobs)
        for index, model in enumerate([options.model, *options.others]):
            subset = texts[:1000]
            extractor = Extractor.load(model, "cpu")
            extractor.extract(subset[:4])
            (rate,) = measure_interleaved(
                {model: (len(subset), partial(extractor.extract, subset))}, 1
            ).values()
            count = len(texts) * max(1, round(rate * SECONDS / len(texts)))  # whole passes
            source = write_input(Path(name, f"{index}.jsonl"), texts, count)
            jobs[model] = count, partial(serve_batch, source, "--model", model, "--backend", "cpu")
        rates = measure_interleaved(jobs)
    for name, rate in rates.items():
        ratios = "".join(
            f"  {rate / rates[other]:5.2f}x {other.split(', ')[-1]}" for other in baselines
        )
        print(f"{name:32} {rate:8.1f} texts/s{ratios}")


if __name__ == "__main__":
    main()
