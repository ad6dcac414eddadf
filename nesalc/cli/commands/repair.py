"""`nesalc repair`: change the weights of a network until every property is proved."""

import argparse
import sys
from pathlib import Path

from nesalc.cli import options
from nesalc.driver.options import LoadOptions
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.repairs import render_repair, render_repair_json, render_round
from nesalc.report.style import Paint
from nesalc.rules.data import DataSource
from nesalc.semantics import Source
from nesalc.training import require_torch


def configure(parser: argparse.ArgumentParser) -> None:
    data = DataSource.parse
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a .nesal program")
    parser.add_argument("--fix", required=True, metavar="NAME", help="the network to change")
    parser.add_argument(
        "--inputs", required=True, type=data, metavar="X", help="where to keep its outputs: .npy, .csv or set.npz:key"
    )
    parser.add_argument("--labels", type=data, metavar="Y", help="keep its accuracy on these")
    parser.add_argument(
        "--layer",
        dest="layers",
        action="append",
        default=[],
        metavar="NAME",
        help="change only this layer: first, last, or the name of its weight or result (default: all)",
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="PATH", help="the ONNX file to write")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    options.add_program_options(parser)
    options.add_engine_options(parser, "the whole repair")


def run(args: argparse.Namespace) -> int:
    require_torch("repair")
    programs = list(map(Source.read, args.files))
    from nesalc.training.repairing import Repairer, Request

    request = Request(programs, args.fix, args.inputs, args.labels, args.layers, args.output)
    repairer = Repairer(request, LoadOptions(dict(args.defines), args.only), options.engine_options(args))
    repair = repairer.run(lambda each: print(render_round(each), file=sys.stderr, flush=True))
    print_diagnostics(repair.warnings)
    if args.format == "json":
        print(render_repair_json(repair, args.output))
    else:
        print(render_repair(repair, args.output, Paint.for_stream(sys.stdout)))
    return 0 if repair else 3
