#!/bin/sh
# run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT_FILE SECONDS: every category runs with the same settings.
set -eu
[ "$#" -eq 6 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB RESULT_FILE SECONDS" >&2; exit 2; }
PATH=$(cd "$(dirname "$0")" && pwd)/.venv/bin:$PATH

# This stands if the instance is refused, and no earlier instance's result does.
echo unknown > "$5"
status=0
nesalc verify --onnx="$3" --result-file="$5" --timeout="$6" -- "$4" > /dev/null || status=$?
# To the harness, any status but 0 is a broken tool. A refusal is an answer.
[ "$status" -eq 2 ] || exit "$status"
