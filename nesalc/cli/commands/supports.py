"""`nesalc supports`: capabilities, as the VNN-LIB standard asks for them."""

import argparse

from nesalc.networks.operators import OPERATORS, OPSETS
from nesalc.vnnlib.declarations import ELEMENT_TYPES

_CAPABILITIES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("--onnx-opset-versions",): (str(OPSETS[0]), str(OPSETS[-1])),
    ("--onnx-element-types",): ELEMENT_TYPES,
    ("--onnx-operators",): tuple(sorted(OPERATORS)),
    ("--vnnlib-versions",): ("1.0", "2.0"),
    ("--hidden-node-theories",): ("NH", "H"),
    ("--multiple-input-output-theories", "--multiple-inputs-output-theories"): ("SIO", "MIO"),
    ("--multiple-network-theories",): ("SNET", "MENET", "MINET", "MNET"),
    ("--multiple-node-comparison-theories",): ("SNC", "MNC"),
    ("--arithmetic-complexity-theories",): ("BND", "OUTC", "LIN", "POLY"),
    ("--optimised-disjunctive-reasoning",): ("true",),
    ("--serialise-assignments",): ("true",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group(required=True)
    for flags, answer in _CAPABILITIES.items():
        group.add_argument(*flags, dest="answer", action="store_const", const=answer)
    parser.add_argument("--strict-types", action="store_true", help="answer for `verify --strict-types`")


def run(args: argparse.Namespace) -> int:
    print("\n".join(("real",) if args.strict_types and args.answer == ELEMENT_TYPES else args.answer))
    return 0
