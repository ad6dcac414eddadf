#!/bin/sh
# prepare_instance.sh v1 CATEGORY ONNX VNNLIB: nesalc reads both files as they are, so nothing is prepared.
set -eu
[ "$#" -eq 4 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB" >&2; exit 2; }
