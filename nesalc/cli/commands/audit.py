"""`nesalc audit`: check stored certificates, with no search and no solver."""

import argparse
import math
import sys
import time
from contextlib import closing
from pathlib import Path

from nesalc.cli import options
from nesalc.diagnostics import InputError, Span
from nesalc.driver.load import load_files
from nesalc.driver.options import RunOptions
from nesalc.driver.report import Report
from nesalc.driver.run import run_tasks
from nesalc.report.audit import render_audit_json, render_audit_text
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.progress import ProgressBar
from nesalc.report.style import Paint


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument("--certificates", type=Path, required=True, metavar="DIR", help="as `nesalc check` wrote it")
    options.add_load_options(parser)
    parser.add_argument("-j", "--jobs", type=options.count, metavar="N", help="cores to use (default: every core)")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def run(args: argparse.Namespace) -> int:
    started = time.monotonic()
    if args.certificates.is_file():
        raise InputError.at(Span(str(args.certificates)), "this is a file", "give the folder of the certificates")
    loaded = load_files(args.files, options.load_options(args), defer_rows=True)
    how = RunOptions(timeout=math.inf, jobs=args.jobs, certificates=args.certificates, audit_only=True)
    answers = {}
    with closing(ProgressBar(len(loaded.tasks))) as bar, closing(run_tasks(loaded.tasks, how)) as running:
        for index, answer in running:
            answers[index] = answer
            bar.advance()
    report = Report.of(loaded, answers)
    print_diagnostics([*report.errors, *report.warnings, *report.notes])
    if args.format == "json":
        print(render_audit_json(report))
    elif report.results:
        print(render_audit_text(report, Paint.for_stream(sys.stdout), time.monotonic() - started))
    return 2 if report.errors else int(not all(each.certified for each in report.results))
