"""`nesalc lint`: compile, and decide nothing."""

import argparse
from dataclasses import replace

from nesalc.cli import options
from nesalc.driver.load import load_files
from nesalc.driver.report import Report
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.json import render_json
from nesalc.report.style import counted


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_load_options(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument("--deny-warnings", action="store_true", help="exit with status 1 on a warning")


def run(args: argparse.Namespace) -> int:
    loaded = load_files(args.files, options.load_options(args), libraries=True)
    report = Report.of(replace(loaded, tasks=[]), {})
    print_diagnostics([*report.errors, *report.warnings, *report.notes])
    if args.format == "json":
        print(render_json(report))
    elif not report.errors:
        print(f"{counted(len(args.files), 'file')}, {counted(len(loaded.tasks), 'instance')}, no errors")
    return report.exit_status(args.deny_warnings)
