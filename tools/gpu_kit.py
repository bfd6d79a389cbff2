"""Prepare a directory with all that `make gpu` needs on a machine without a network.

Run it with the Python version that the GPU machine has, since the wheels are built for it.
"""

import argparse
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
TEST_PACKAGES = ["hypothesis", "psutil", "pytest"]


def list_requirements() -> tuple[list[str], list[str]]:
    """What the GPU tests need, and what only the TensorRT back end does."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    names = [*project["dependencies"], *extras["plot"], *extras["train"], *TEST_PACKAGES]
    # onnxruntime-gpu, of the cuda extra, cannot share an environment with onnxruntime.
    names = [name for name in names if not name.startswith(("triplefx", "onnxruntime"))]
    return [*names, *extras["cuda"]], extras["gpu"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--input", type=Path, help="texts for the benchmarks")
    options = parser.parse_args()
    directory = options.directory
    directory.mkdir()
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[
        :-1
    ]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    if options.input:
        shutil.copy(options.input, directory / f"gpu-input{''.join(options.input.suffixes)}")
    required, tensorrt = list_requirements()
    command = [sys.executable, "-m", "pip", "wheel", "-q", "-w", directory / "wheels"]
    if subprocess.run([*command, *required, *tensorrt]).returncode:
        print("Leaving out TensorRT, whose wheels come from NVIDIA's own index.", flush=True)
        subprocess.run([*command, *required], check=True)
    print(f"Copy {directory} to the GPU machine, and run `make gpu` in it.")


if __name__ == "__main__":
    main()
