"""tfx info"""

import textwrap
from argparse import Namespace

from triplefx.artifacts.loader import open_model
from triplefx.cli.output import escape_control_characters, print_json
from triplefx.runtime.diagnosis import describe_machine

INDENT = 14


def run(options: Namespace) -> None:
    stored = open_model(options.model)
    model, machine = {"path": stored.name, **stored.spec.to_dict()}, describe_machine()
    if options.json:
        print_json({"model": model, **machine})
        return
    driver = machine["driver"]
    gpus = f"{', '.join(driver['gpus'])} (the driver supports CUDA {driver['cuda_version']})"
    design = " ".join([model["kind"], *model["ablations"]])
    rows = [
        ("model", f"{model['path']}, a {design} model on {model['encoder']}"),
        ("reads", f"by {model['unit']}, up to {model['window']} tokens at once"),
        ("threshold", str(model["threshold"])),
        ("entity types", ", ".join(model["entity_types"]) or "none"),
        ("relations", f"{len(model['relations'])}: " + "; ".join(model["relations"])),
        ("cores", str(machine["cores"])),
        ("GPUs", driver["problem"] or gpus),
        ("libraries", ", ".join(map(" ".join, machine["libraries"].items()))),
    ]
    for backend, problems in machine["backend_problems"].items():
        rows += [(backend, problem) for problem in problems or ["installed"]]
    if machine["warning"]:
        rows.append(("warning", machine["warning"]))
    for name, value in rows:
        first, rest = name.ljust(INDENT), " " * INDENT
        print(
            textwrap.fill(
                escape_control_characters(value),
                100,
                initial_indent=first,
                subsequent_indent=rest,
                break_on_hyphens=False,
            )
        )
