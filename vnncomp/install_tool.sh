#!/bin/sh
# install_tool.sh v1: install nesalc into a virtual environment beside these scripts.
set -eu
[ "${1-}" = v1 ] || { echo "usage: $0 v1" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)

"${PYTHON:-python3}" -m venv "$here/.venv"
"$here/.venv/bin/python" -m pip install "$here/.."
"$here/.venv/bin/nesalc" --version
