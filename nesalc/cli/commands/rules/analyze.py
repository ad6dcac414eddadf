"""`nesalc rules analyze`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from nesalc.cli.commands.rules import shared
from nesalc.data import files
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.style import counted
from nesalc.rules.analyze import Analysis, AnalyzeOptions, analyze, analyze_activations
from nesalc.rules.data import Split
from nesalc.rules.labels import LabelKind, Labelling
from nesalc.rules.layers import LayerGroup
from nesalc.rules.nesal import definitions
from nesalc.rules.rule import Rule, top_rules
from nesalc.rules.ruleset import RuleSet
from nesalc.rules.store import rule_json, write_rules

SUMMARY = "infer rules from a model's activations on some data"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="an ONNX or NNet file")
    shared.add_data(parser, "--inputs", "the training inputs", required=True)
    shared.add_data(parser, "--labels", "their true classes or values, or the labels to learn")
    shared.add_data(parser, "--val-inputs", "the validation inputs")
    shared.add_data(parser, "--val-labels", "their labels")
    parser.add_argument("--activations", action="store_true", help="the inputs are a layer's activations: no MODEL")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the rule file")
    parser.add_argument("--nesal", type=Path, metavar="FILE", help="write the rules as NeSAL definitions to import")
    shared.add_common(parser)

    labels = parser.add_argument_group("labels")
    summary = "what the trees learn (default: predicted; with --labels correct, or by class if mistakes are rare)"
    labels.add_argument("--label", choices=[kind.value for kind in LabelKind], help=summary)
    labels.add_argument("--scores", metavar="TENSOR", help="predict from this tensor (default: the first real output)")
    labels.add_argument("--smallest-wins", action="store_true", help="the class is that of the smallest output")
    labels.add_argument("--tolerance", type=shared.distance, help="regression: correct means an error of at most this")
    labels.add_argument("--confident", action="store_true", help="count unusually low confidence as incorrect")
    labels.add_argument("--balance", action="store_true", help="learn from equally many inputs of each label")

    trees = parser.add_argument_group("layers and trees")
    trees.add_argument("--layer", action="append", default=[], metavar="TENSOR", help="this layer; may be repeated")
    summary = "a group of layers (default: all, unless --layer is given)"
    trees.add_argument("--layers", choices=[group.value for group in LayerGroup], help=summary)
    trees.add_argument("--on-off", action="store_true", help="test only whether each neuron is above 0")
    kept = trees.add_mutually_exclusive_group()
    kept.add_argument("--top", action="store_true", help="keep the rule of highest support for each layer and label")
    kept.add_argument("--trees-only", action="store_true", help="keep no rules: the trees are enough for the monitor")
    trees.add_argument("--seed", type=_seed, default=0, help="for the trees and for balancing (default: 0)")


def run(args: argparse.Namespace) -> int:
    options = AnalyzeOptions(
        labelling=_labelling(args),
        by_class_if_rare=not (args.label or args.balance or args.confident) and args.tolerance is None,
        layers=tuple(args.layer),
        group=args.layers and LayerGroup(args.layers),
        scores=args.scores,
        on_off=args.on_off,
        top=args.top,
        trees_only=args.trees_only,
        balance=args.balance,
        confident=args.confident,
        seed=args.seed,
        jobs=shared.cores(args),
    )
    splits = Split(args.inputs, args.labels), args.val_inputs and Split(args.val_inputs, args.val_labels)
    analysis = analyze_activations(*splits, options) if args.activations else analyze(args.model, *splits, options)
    rule_set = analysis.rule_set
    if args.output:
        write_rules(args.output, rule_set)
    if args.nesal:
        files.write_atomically(args.nesal, definitions(rule_set, args.nesal))
    print_diagnostics(list(_warnings(analysis)))
    if args.format == "json":
        shared.print_json(rules=list(map(rule_json, rule_set.rules)))
    else:
        print(_summary(rule_set))
    return 0


def _warnings(analysis: Analysis) -> Iterator[Diagnostic]:
    rule_set, mistakes = analysis.rule_set, analysis.mistakes
    if any(not rule.conditions for rule in rule_set.rules):
        message = "all training inputs have one label, so the rule has no conditions and tells nothing apart"
        yield Diagnostic(message, hint="add inputs with another label", severity="warning")
    if mistakes and mistakes.are_too_few:
        found = f"{counted(mistakes.count, 'mistake')} on {counted(mistakes.inputs, 'training input')}"
        if rule_set.labelling.kind is LabelKind.CLASS_IF_CORRECT:
            hint = "the rules are for each class, so `monitor` doubts what is unlike the correct predictions"
        elif rule_set.labelling.tolerance is None:
            hint = "a monitor would call nearly everything correct; use --label class-if-correct"
        else:
            hint = "a monitor would call nearly everything correct; add inputs that the model gets wrong"
        yield Diagnostic(f"the model makes {found}: too few mistakes to learn from", hint=hint, severity="warning")


def _seed(text: str) -> int:
    if not 0 <= (seed := int(text)) < 2**32:
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 to {2**32 - 1}, not `{text}`")
    return seed


def _labelling(args: argparse.Namespace) -> Labelling:
    default = LabelKind.GIVEN if args.activations else LabelKind.CORRECT if args.labels else LabelKind.PREDICTED
    kind = LabelKind(args.label or default)
    judged = kind in (LabelKind.CORRECT, LabelKind.CLASS_IF_CORRECT)
    regression = args.tolerance is not None
    conflicts = {
        "give either a MODEL or --activations": args.activations == (args.model is not None),
        "with --activations no model runs, so the label must be `given`": args.activations and kind != LabelKind.GIVEN,
        "with --activations there is one layer": args.activations and (args.layers or len(args.layer) > 1),
        "--val-labels needs --val-inputs": args.val_labels and not args.val_inputs,
        "--tolerance needs --labels and --label correct": regression and kind is not LabelKind.CORRECT,
        "--confident needs a classifier, with --label correct or class-if-correct": args.confident
        and (regression or not judged),
    }
    for message, applies in conflicts.items():
        if applies:
            raise InputError.at(None, message)
    return Labelling(kind, args.smallest_wins, args.tolerance)


def _summary(rule_set: RuleSet) -> str:
    layers = counted(len(rule_set.layers), "layer")
    if not (top := top_rules(rule_set.rules)):
        return f"A tree for each of {layers}, and no rules."
    header = ["layer", "label", "conditions", "support", "precision", "recall", "F1"]
    rows = [[r.layer, rule_set.labelling.name(r.label), len(r.conditions), r.support, *_percentages([r])] for r in top]
    data = "validation" if rule_set.validation else "training"
    return (
        shared.table([header, *rows, ["mean", "", "", "", *_percentages(top)]], left=2)
        + f"\n\n{counted(len(rule_set.rules), 'rule')} on {layers}."
        + f" The table has the top rule for each layer and label, scored on the {data} data."
    )


def _percentages(rules: list[Rule]) -> list[str]:
    scores = [rule.validation or rule.training for rule in rules]
    return [f"{fmean(column):.1%}" for column in zip(*((s.precision, s.recall, s.f1) for s in scores), strict=True)]
