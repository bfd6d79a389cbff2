.PHONY: run test constraints gpu-kit gpu

# The plain install, with no PyTorch: the bundled model on the example texts.
run: .venv-run/.installed
	.venv-run/bin/tfx serve-batch examples/texts.jsonl --model bundled

test: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_WAIT_POLICY=PASSIVE .venv/bin/pytest -q -n 2 --dist loadfile

# Pin the development set at each library's latest release.
constraints:
	tools/create_venv.sh .venv-latest
	.venv-latest/bin/pip install -q --no-compile -e ".[dev]"
	.venv-latest/bin/pip list --format freeze --exclude pip --exclude triplefx > constraints.txt

# GPU_PYTHON must be of the version that the GPU machine has. INPUT is a file of texts.
GPU_PYTHON ?= python3
INPUT ?= $(wildcard gpu-input.*)

gpu-kit:
	$(GPU_PYTHON) tools/gpu_kit.py gpu-kit $(if $(INPUT),--input $(INPUT))

# Needs no network. In a kit it installs the kit's wheels; elsewhere it uses GPU_PYTHON as it is.
gpu: $(if $(wildcard wheels),.venv-gpu/.installed)
	$(if $(wildcard wheels),.venv-gpu/bin/python,$(GPU_PYTHON)) -m benchmarks.gpu $(if $(INPUT),--input $(INPUT))

.venv-gpu/.installed:
	$(GPU_PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install -q --no-index --no-deps wheels/*.whl
	touch $@

.venv-run/.installed: pyproject.toml constraints.txt .python-version
	tools/create_venv.sh .venv-run
	.venv-run/bin/pip install -q -c constraints.txt -e .
	touch $@

.venv/.installed: pyproject.toml constraints.txt .python-version
	tools/create_venv.sh .venv
	.venv/bin/pip install -q --no-compile -c constraints.txt -e ".[dev]"
	touch $@
