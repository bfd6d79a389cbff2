"""The plain install, outside the checkout, with whatever versions pip resolves today."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import get_keys, read_lines

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def script_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plain")
    venv.create(directory, with_pip=True)
    return directory / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_plain_install_serves_without_torch(source, script_directory, bundle):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT, check=True)
    target = next(Path("dist").iterdir()) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(script_directory / "pip", "uninstall", "-y", "triplefx", check=True)
    run(script_directory / "pip", "install", "--no-compile", target, check=True)
    tfx = script_directory / "tfx"
    libraries = json.loads(run(tfx, "info", "--json", check=True).stdout)["libraries"]
    assert not {"torch", "transformers"} & set(libraries)

    line = '{"text": "Ada Venn was born in Porto."}'
    for model, relation in (
        (shutil.copytree(bundle, "own"), "born_in"),
        ("bundled", "place of birth"),
    ):
        (record,) = read_lines(run(tfx, "serve-batch", "-", "--model", model, input=line).stdout)
        assert ("Ada Venn", relation, "Porto") in get_keys(record["triples"])
    assert run(tfx, "check", ROOT / "examples" / "labelled.jsonl").returncode == 0
    for needs_torch in (["train", "x"], ["export", "x"], ["extract", "x", "--backend", "torch"]):
        refused = run(tfx, *needs_torch)
        assert refused.returncode == 1 and 'pip install ".[train]"' in refused.stderr
