"""`nesalc rules explain`."""

import argparse
from pathlib import Path

import numpy as np

from nesalc.cli.commands.rules import shared
from nesalc.data import files
from nesalc.diagnostics import InputError
from nesalc.report.style import counted
from nesalc.rules.explain import ExplainOptions, Explanation, explain
from nesalc.rules.picture import draw, is_image
from nesalc.rules.store import read_rules, rule_json

SUMMARY = "find a minimal set of an input's features that forces its rule"

_FEATURES_SHOWN = 20
_WIDEST_MAP = 64


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_rule_file(parser)
    shared.add_data(parser, "--inputs", "the data that hold the input", required=True)
    parser.add_argument("--row", type=int, default=0, help="the input's row, from 0 (default: 0)")
    parser.add_argument("--label", help="explain a rule with this label (default: the best rule that matches)")
    summary = "what a free feature may be (default: its range in the training data)"
    parser.add_argument("--range", nargs=2, type=shared.finite, metavar=("LOW", "HIGH"), help=summary)
    parser.add_argument("--radius", type=shared.distance, help="a free feature also stays this near to its value")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw an image and its fixed pixels as a PNG")
    shared.add_solving(parser)


def run(args: argparse.Namespace) -> int:
    backend, budget = shared.solver(args)
    rule_set = read_rules(args.rules, args.model)
    if args.range and args.range[0] > args.range[1]:
        raise InputError.at(None, "--range takes the lower end first")
    if args.picture and not is_image(shape := rule_set.needed_model().input_shape):
        raise InputError.at(None, f"an input of shape {list(shape)} is not an image", "leave out --picture")
    label = None if args.label is None else shared.parse_label(args.label, rule_set)
    file = args.output or Path("explanation.nesal")
    options = ExplainOptions(args.row, label, args.layer, args.range and tuple(args.range), args.radius, file)
    result = explain(rule_set, args.inputs.load(), options, backend, budget)
    if args.output:
        heading = f"Row {args.row} of {args.inputs}. {_summary(result)}"
        files.write_atomically(args.output, result.program.text([result.cell], None, heading))
    if args.picture:
        files.write_atomically(args.picture, draw(result.values, result.fixed, result.shape))
    if args.format == "json":
        fixed = [{"feature": int(i), "value": float(result.values[i])} for i in np.flatnonzero(result.fixed)]
        shared.print_json(rule=rule_json(result.program.rule), fixed=fixed, minimal=not result.undecided)
    else:
        print(shared.describe(result.program.rule, rule_set), _features(result), _summary(result), sep="\n\n")
    return 0


def _features(result: Explanation) -> str:
    shape = [length for length in result.shape if length > 1]
    if len(shape) == 2 and max(shape) <= _WIDEST_MAP:
        return "\n".join(" ".join(row) for row in np.where(result.fixed, "#", ".").reshape(shape))
    rows = [[i, f"{result.values[i]:.6g}"] for i in np.flatnonzero(result.fixed)]
    more = f"\nand {len(rows) - _FEATURES_SHOWN:,} more" if len(rows) > _FEATURES_SHOWN else ""
    return shared.table([["feature", "value"], *rows[:_FEATURES_SHOWN]], left=1) + more


def _summary(result: Explanation) -> str:
    kept = f"Fixing {result.fixed.sum():,} of {counted(result.fixed.size, 'feature')} forces the rule."
    if result.undecided:
        return f"{kept} The set may not be minimal: {result.undecided:,} of them were not decided in time."
    return f"{kept} The set is minimal: freeing any one more has a counterexample."
