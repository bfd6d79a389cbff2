"""Formatting the findings about labelled data for a terminal."""

from triplefx.cli.output import escape_control_characters
from triplefx.datasets.findings import Finding

MAX_PRINTED_CASES = 10


def format_finding(finding: Finding) -> str:
    case_count = len(finding.cases)
    lines = ["", f"{case_count:,} {finding.problem}."]
    lines += (f"  {origin}: {detail}" for origin, detail in finding.cases[:MAX_PRINTED_CASES])
    if case_count > MAX_PRINTED_CASES:
        lines.append(f"  and {case_count - MAX_PRINTED_CASES:,} more, which --json lists")
    return escape_control_characters("\n".join([*lines, f"  Remedy: {finding.remedy}"]))


def summarize_findings(findings: list[Finding]) -> str:
    """Return one line for each finding, with its first case."""
    lines = [f"note: {len(f.cases):,} {f.problem} ({': '.join(f.cases[0])})" for f in findings]
    return escape_control_characters(
        "\n".join([*lines, "`tfx check` lists the cases and remedies"])
    )
