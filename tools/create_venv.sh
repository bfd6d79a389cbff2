#!/bin/sh
# Create the virtual environment $1 with the Python of .python-version. It needs only a python3.
set -eu
directory=$1
version=$(cat "$(dirname "$0")/../.python-version")
for python in ${PYTHON:-} "python$version" python3; do
  if "$python" -c "import sys; sys.exit(not sys.version.startswith('$version.'))" 2>/dev/null; then
    exec "$python" -m venv --clear "$directory"
  fi
done
echo "There is no python$version on the PATH. uv will find or download one." >&2
python3 -m venv .venv-uv
.venv-uv/bin/pip install -q uv
exec .venv-uv/bin/uv venv --seed --clear --python "$version" "$directory"
