"""`nesalc bound`: the proved range of an expression, with an input near each end."""

import argparse
import re
import sys
from pathlib import Path

from nesalc.cli import INTERRUPTED, options
from nesalc.cli.commands.threshold import number
from nesalc.driver.options import LoadOptions
from nesalc.ranges.run import DEFAULT_TOLERANCE, SIGNS, Ranges
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.extents import render_extent, render_extents_json
from nesalc.report.style import Paint
from nesalc.semantics import Source
from nesalc.semantics.options import Measure


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a .nesal program")
    parser.add_argument("--of", required=True, metavar="EXPRESSION", help="a number, in the names of the property")
    parser.add_argument("--where", metavar="FORMULA", help="count only the inputs that also meet this")
    parser.add_argument("--end", choices=SIGNS, default="both", help="default: both")
    parser.add_argument(
        "--tolerance",
        type=number,
        default=DEFAULT_TOLERANCE,
        metavar="T",
        help=f"how far a proved end may be from a value that is attained (default: {DEFAULT_TOLERANCE:g})",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    options.add_program_options(parser, "the property, if the file has several")
    options.add_engine_options(parser, "each instance")
    parser._negative_number_matcher = re.compile(r"-[^-]")  # Or argparse takes `-y[0]` for a flag.


def run(args: argparse.Namespace) -> int:
    tolerance, loading = float(args.tolerance), LoadOptions(dict(args.defines), args.only)
    running = options.engine_options(args)
    ranges = Ranges(Source.read(args.file), Measure(args.of, args.where), args.end, tolerance, loading, running)
    print_diagnostics(ranges.warnings)
    paint, shown, status = Paint.for_stream(sys.stdout), 0, None
    try:
        for extent in ranges.narrow():
            if args.format == "text":
                print(render_extent(extent, args.of, paint), flush=True)
                shown += 1
    except KeyboardInterrupt:
        status = INTERRUPTED
    extents = ranges.extents()
    if args.format == "json":
        print(render_extents_json(extents, tolerance))
    else:
        for extent in (each for each in extents[shown:] if each.seconds):
            print(render_extent(extent, args.of, paint))
    return status or (0 if all(extent.finished for extent in extents) else 3)
