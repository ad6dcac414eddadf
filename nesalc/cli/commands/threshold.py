"""`nesalc threshold`: bracket the value of a constant at which each property stops holding."""

import argparse
import re
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from nesalc.bisection import Range, Thresholds
from nesalc.cli import INTERRUPTED, options
from nesalc.report.brackets import render_brackets, render_brackets_json
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.style import Paint
from nesalc.semantics import Source

_LARGEST_EXPONENT = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # Or argparse takes -1e-3 and -1/2 for flags.
    parser.add_argument("file", type=Path, metavar="FILE", help="a .nesal program")
    parser.add_argument("--const", required=True, metavar="NAME", help="a const or a family's variable")
    parser.add_argument("--range", required=True, nargs=2, type=number, metavar=("LOW", "HIGH"), help="where to look")
    parser.add_argument("--tolerance", type=number, metavar="T", help="default: a thousandth of the range")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    options.add_load_options(parser)
    options.add_run_options(parser, timeout_for="each search")


def run(args: argparse.Namespace) -> int:
    low, high = args.range
    span = Range.checked(args.const, low, high, args.tolerance)
    thresholds = Thresholds(Source.read(args.file), span, options.load_options(args), options.run_options(args))
    print_diagnostics(thresholds.warnings)
    interrupted = False
    try:
        thresholds.narrow()
    except KeyboardInterrupt:
        interrupted = True
    brackets = thresholds.brackets()
    if args.format == "json":
        print(render_brackets_json(brackets, span))
    else:
        print(render_brackets(brackets, span, Paint.for_stream(sys.stdout)))
    return INTERRUPTED if interrupted else 0 if all(bracket.finished for bracket in brackets) else 3


def number(text: str) -> Fraction:
    """An exact decimal, or a quotient such as 8/255."""
    try:
        parts = [Decimal(part) for part in text.split("/", 1)]
        if all(abs(part.adjusted()) <= _LARGEST_EXPONENT for part in parts):
            return Fraction(*map(Fraction, parts))
    except ArithmeticError:
        pass
    raise ValueError(text)
