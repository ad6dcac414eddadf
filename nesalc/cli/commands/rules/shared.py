"""Flags and formatting that the actions of `nesalc rules` share."""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nesalc.cli import options
from nesalc.diagnostics import InputError
from nesalc.driver.options import RunOptions
from nesalc.outcome import Backend, Budget
from nesalc.rules.data import DataSource
from nesalc.rules.labels import CORRECT, INCORRECT, MISCLASSIFIED, LabelKind
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import RuleSet

UNDECIDED = 3
_DEFAULT_TIMEOUT = 60.0


def add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument("-j", "--jobs", type=options.count, metavar="N", help="cores to use (default: every core)")


def add_rule_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rules", type=Path, metavar="RULES", help="a file written by `nesalc rules analyze`")
    parser.add_argument("--model", type=Path, help="where the rules' model is now, if it has moved")
    add_common(parser)


def add_data(parser: argparse.ArgumentParser, flag: str, summary: str, required: bool = False) -> None:
    parser.add_argument(flag, type=DataSource.parse, required=required, metavar="DATA", help=summary)


def add_solving(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layer", metavar="TENSOR", help="take the rule from this layer")
    options.add_backend(parser)
    summary = f"wall-clock limit in all (default: {_DEFAULT_TIMEOUT:g})"
    parser.add_argument("--timeout", type=options.seconds, default=_DEFAULT_TIMEOUT, metavar="SECONDS", help=summary)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write what was proved as a NeSAL program")


def cores(args: argparse.Namespace) -> int:
    return RunOptions(jobs=args.jobs).cores


def solver(args: argparse.Namespace) -> tuple[Backend, Budget]:
    """The backend, and a budget that leaves a twentieth of the time for start-up and for the report."""
    budget = Budget(Budget.of(0.95 * args.timeout).deadline, cores=lambda: cores(args))
    return RunOptions(backend=args.backend).make_backend(), budget


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise argparse.ArgumentTypeError(f"expected a finite number, not `{text}`")
    return value


def distance(text: str) -> float:
    if (value := finite(text)) < 0:
        raise argparse.ArgumentTypeError(f"expected a number of at least 0, not `{text}`")
    return value


def parse_label(text: str, rule_set: RuleSet) -> int:
    by_class = rule_set.labelling.kind is LabelKind.CLASS_IF_CORRECT
    if by_class and text.lower() == "correct":
        hint = "name a class, or run `analyze` with --label correct"
        raise InputError.at(rule_set.place, "these rules are for each class, so none has the label `correct`", hint)
    words = {"incorrect": MISCLASSIFIED} if by_class else {"correct": CORRECT, "incorrect": INCORRECT}
    if text.lower() in words and rule_set.labelling.kind is not LabelKind.PREDICTED:
        return words[text.lower()]
    try:
        return int(text)
    except ValueError:
        raise InputError.at(None, f"`{text}` is not a label of these rules", "give an integer") from None


def describe(rule: Rule, rule_set: RuleSet) -> str:
    conditions = " and ".join(f"a[{c.neuron}] {c.operator} {c.threshold:.5g}" for c in rule.conditions)
    label = rule_set.labelling.name(rule.label)
    return f"The rule for label {label} on {rule.layer}, with support {rule.support:,}:\n  {conditions or 'true'}"


def table(rows: Sequence[Sequence[object]], left: int) -> str:
    """Aligned columns: the first `left` to the left, and the rest to the right."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([(c.ljust if i < left else c.rjust)(widths[i]) for i, c in enumerate(row)] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def print_json(**fields: Any) -> None:
    print(json.dumps({"version": 1, **fields}))
