"""Writing a bundle to a temporary directory, verifying it, and renaming it to the output."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from triplefx.artifacts.bundle import (
    FULL_WEIGHTS,
    MANIFEST,
    QUANTIZED_WEIGHTS,
    SATURATION_TEST,
    TOKENIZER,
    Bundle,
    get_graph_name,
)
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.errors import TfxError
from triplefx.export.builder import build_saturation_test
from triplefx.export.calibration import calibrate
from triplefx.export.graphs import build_graph
from triplefx.export.verify import Agreement, compare_scores, extract_scores
from triplefx.export.weights import WeightFile, get_full_weights, quantize_weights
from triplefx.files import copy_permissions, get_temporary_path, lock_output
from triplefx.machine import get_cpu_count
from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.runtime.heads import create_head
from triplefx.runtime.probe import compute_probe_error, record_probe
from triplefx.samples import SENTENCES
from triplefx.text.tokens import TextTokenizer

GRAPH_PRECISIONS = ("fp32", "fp16", "int8")
BUNDLE_FILES = {MANIFEST, TOKENIZER, FULL_WEIGHTS, QUANTIZED_WEIGHTS, SATURATION_TEST}
GRAPH_NAME = re.compile(rf"[\w-]+-({'|'.join(GRAPH_PRECISIONS)})\.onnx")


def export(
    checkpoint: Checkpoint,
    output: Path,
    texts: Sequence[str],
    report: Callable[[Agreement], None],
    overwrite: bool = False,
    compact: bool = False,
) -> None:
    """Write a bundle to `output`, if it agrees with `checkpoint` on `texts` and on `SENTENCES`.

    `report` receives each precision's agreement. `compact` omits the FP32 weights, so that every
    graph starts from the 8-bit ones.
    """
    target = output.resolve()
    with lock_output(target):
        _check_replaceable(output, overwrite)
        temporary_directory, backup_directory = (
            get_temporary_path(target),
            get_temporary_path(target, "replaced"),
        )
        _remove_bundle(temporary_directory)
        temporary_directory.mkdir()
        copy_permissions(target, temporary_directory)
        try:
            _write_files(calibrate(checkpoint), temporary_directory, compact)
            _verify(checkpoint, temporary_directory, [*texts, *SENTENCES], report, compact)
            if target.exists():
                for file in temporary_directory.iterdir():
                    copy_permissions(target / file.name, file)
                _remove_bundle(backup_directory)
                target.rename(backup_directory)
            temporary_directory.rename(target)
            _remove_bundle(backup_directory)
        finally:
            _remove_bundle(temporary_directory)


def _remove_bundle(directory: Path) -> None:
    if directory.exists():
        _check_replaceable(directory, overwrite=True)
        shutil.rmtree(directory)


def _check_replaceable(output: Path, overwrite: bool) -> None:
    if not output.exists():
        return
    names = {file.name for file in output.iterdir()} if output.is_dir() else {output.name}
    if foreign := sorted(n for n in names - BUNDLE_FILES if not GRAPH_NAME.fullmatch(n)):
        raise TfxError(
            f"{output} holds files that are not part of a bundle, such as {foreign[0]}. "
            "Move them, or choose another `output`."
        )
    if names and not overwrite:
        raise TfxError(f"{output} exists. Add `overwrite=True`, or choose another `output`.")


def _write_files(checkpoint: Checkpoint, directory: Path, compact: bool) -> None:
    (directory / TOKENIZER).write_text(checkpoint.tokenizer, "utf-8")
    arrays = get_full_weights(checkpoint)
    quantized_arrays = quantize_weights(arrays, checkpoint.spec.architecture)
    quantized = WeightFile.write(directory / QUANTIZED_WEIGHTS, quantized_arrays)
    (directory / SATURATION_TEST).write_bytes(build_saturation_test(quantized).SerializeToString())
    full = quantized if compact else WeightFile.write(directory / FULL_WEIGHTS, arrays)
    for precision in GRAPH_PRECISIONS:
        weights = quantized if precision == "int8" else full
        for stage in create_head(checkpoint.spec).stages:
            if stage.is_fused and precision == "int8":  # no GPU back end runs INT8
                continue
            graph = build_graph(checkpoint.spec, stage, weights, precision)
            (directory / get_graph_name(stage, precision)).write_bytes(graph.SerializeToString())


def _verify(
    checkpoint: Checkpoint,
    directory: Path,
    texts: Sequence[str],
    report: Callable[[Agreement], None],
    compact: bool,
) -> None:
    spec, tokenizer = checkpoint.spec, TextTokenizer(checkpoint.tokenizer)
    head = create_head(spec)
    stages = [stage for stage in head.stages if not stage.is_fused]
    original = TorchBackend(checkpoint.build_model())
    probe = record_probe(head, original, tokenizer)
    reference = extract_scores(spec, tokenizer, original, texts)
    bundle = Bundle.write_manifest(directory, spec, probe)
    for precision in GRAPH_PRECISIONS:
        backend = OnnxCpuBackend(bundle, stages, precision, get_cpu_count())
        error = compute_probe_error(head, backend, probe)
        if compact and precision == "fp32":  # GPUs are checked against the dequantized weights
            Bundle.write_manifest(directory, spec, record_probe(head, backend, tokenizer))
        actual = extract_scores(spec, tokenizer, backend, texts)
        tolerance_precision = "int8" if compact else precision
        agreement = compare_scores(precision, tolerance_precision, spec, reference, actual, error)
        report(agreement)
        if not agreement.passed:
            raise TfxError(
                f"the {precision} graph disagrees with the checkpoint: {agreement.drifted} of "
                f"{agreement.triples} scores moved too far, and its raw output is off by "
                f"{error:.1%}. No bundle was written. The checkpoint still runs as `model`; "
                "a model trained for longer is usually less sensitive to quantization."
            )
