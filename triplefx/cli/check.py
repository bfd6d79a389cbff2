"""tfx check"""

from argparse import Namespace
from dataclasses import asdict

from triplefx.cli.findings import format_finding, summarize_findings
from triplefx.cli.output import print_json
from triplefx.datasets.examples import Example
from triplefx.datasets.labelled import read_examples
from triplefx.presets import PRESETS
from triplefx.train.check import Report, check_dataset
from triplefx.train.prepare import choose_head, load_training_tokenizer, prepare


def run(options: Namespace) -> None:
    examples, dev = read_data(options)
    preset = PRESETS[options.preset or "small"]
    tokenizer = load_training_tokenizer(options.encoder or preset.encoder, options.init)
    kind = choose_head(preset.kind, examples, options.unit)
    prepared = prepare(examples, tokenizer, options.unit, kind)
    report = check_dataset(prepared, tokenizer, dev or ())
    if options.json:
        print_json({**asdict(report), "ceiling": report.ceiling.to_dict()})
    else:
        print(format_report(report, in_full=True))


def read_data(options: Namespace) -> tuple[list[Example], list[Example] | None]:
    """Return the training examples, and those of --dev if it is given."""
    examples = [e for path in options.data for e in read_examples(path, options.text_field)]
    return examples, read_examples(options.dev, options.text_field) if options.dev else None


def format_report(report: Report, in_full: bool) -> str:
    lines = [
        f"{report.records:,} records, {report.triples:,} triples, {report.relations} relations, "
        f"{report.entity_types} entity types; read by {report.unit}, "
        f"up to {report.window} tokens at once",
        f"the best F1 that this labelling allows is {100 * report.ceiling.f1:.1f}",
    ]
    if in_full:
        lines += map(format_finding, report.findings)
    elif report.findings:
        lines.append(summarize_findings(report.findings))
    return "\n".join(lines)
