"""The docs' examples, run as they are written, in a directory outside the checkout."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import generate_examples, write_lines
from triplefx.cli.arguments import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a GPU, a cluster, the real data or a stop from outside. They are only parsed.
NOT_RUN = re.compile(r"build-engines|--ray|tfx serve$|tfx bench|webnlg/|[A-Z]{4}")


def find_code_blocks(page, language):
    actual = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for name, code in actual if name == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_resolve(tfx, page, data_directory, capfd):
    shutil.copytree(ROOT / "examples", "examples")
    for name, seed in (("train", 0), ("dev", 1), ("test", 2), ("input", 3), ("texts", 4)):
        for suffix in ("json", "jsonl"):
            write_lines(Path(f"{name}.{suffix}"), generate_examples(100, seed))
    if "tfx graph" in page.read_text("utf-8"):
        assert tfx("serve-batch", "input.jsonl", "-o", "output.jsonl").code == 0
    for code in find_code_blocks(page, "python"):
        exec(code, {})
        assert "Ines Okoro place of birth Lagos" in capfd.readouterr().out
    commands = re.findall(
        r"^(?:\$ |\w+=\S+ )?(tfx .*)",
        "".join(find_code_blocks(page, "")).replace("\\\n", ""),
        re.MULTILINE,
    )
    for line in commands:
        arguments = shlex.split(line.split(" > ")[0], comments=True)[1:]
        options = build_parser().parse_args(arguments)
        if NOT_RUN.search(shlex.join(["tfx", *arguments])) or "$ " + line in page.read_text(
            "utf-8"
        ):
            continue
        if options.command == "train":  # on a tiny encoder, so that nothing is downloaded
            arguments += ["--epochs", 10, "--threads", 1]
            arguments += [] if options.init else ["--encoder", data_directory / "encoder"]
            arguments += ["--layers", 1] * bool(options.layers)
            arguments += ["--inner-width", 64] * bool(options.inner_width)
        result = tfx(*arguments)
        assert result.code == 0, (line, result.err)
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
