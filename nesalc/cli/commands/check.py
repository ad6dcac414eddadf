"""`nesalc check`: decide every instance, and report."""

import argparse
import sys
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from nesalc.cli import INTERRUPTED, options
from nesalc.data.files import write_atomically
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.driver.load import Loaded, load_files
from nesalc.driver.options import RunOptions
from nesalc.driver.provenance import Provenance
from nesalc.driver.report import Report
from nesalc.driver.result import Refusal, Result
from nesalc.driver.run import run_tasks
from nesalc.driver.tasks import families
from nesalc.driver.totals import parse_share
from nesalc.report.depfile import render_depfile
from nesalc.report.diagnostics import print_diagnostics
from nesalc.report.json import render_json
from nesalc.report.progress import ProgressBar
from nesalc.report.style import Paint
from nesalc.report.text import TextReport


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_load_options(parser)
    parser.add_argument("--allow-libraries", action="store_true", help="a program without a property is no error")
    options.add_run_options(parser)
    group = parser.add_argument_group("how many, and how badly")
    group.add_argument("--by", action="append", default=[], metavar="NAME", help="total families by this variable")
    group.add_argument(
        "--at-least", type=_share, metavar="SHARE", help="exit with status 0 if this share of each total is proved"
    )
    group.add_argument("--worst", action="store_true", help="search on for the worst counterexample")
    group.add_argument(
        "--counterexamples", type=options.count, default=1, metavar="N", help="look for N that are unlike each other"
    )
    group = parser.add_argument_group("what to write")
    group.add_argument("--format", choices=("text", "json", "junit"), default="text", help="default: text")
    group.add_argument("--out", type=Path, metavar="DIR", help="write counterexamples, pictures and an HTML report")
    group.add_argument("--deny-warnings", action="store_true", help="exit with status 1 on a warning")
    group.add_argument("--depfile", type=Path, metavar="FILE", help="list the files read, for Make or Ninja")
    group.add_argument(
        "--depfile-target", type=Path, metavar="NAME", help="the rule's target (default: FILE without its extension)"
    )


def run(args: argparse.Namespace) -> int:
    started = time.monotonic()
    loaded = load_files(args.files, options.load_options(args), defer_rows=True, libraries=args.allow_libraries)
    if not loaded.errors and loaded.tasks:
        loaded.require_variables(args.by)
    wishes = {"references": args.out is not None, "worst": args.worst, "counterexamples": args.counterexamples}
    how = replace(options.run_options(args), **wishes)
    loaded.dependencies += [args.rules] if args.rules else []
    depfile = _depfile(loaded, args)
    provenance = Provenance.of(loaded, how) if args.format == "json" or args.out is not None else None
    text = TextReport(Paint.for_stream(sys.stdout), args.by) if args.format == "text" else None
    report = _decide(loaded, how, text, bool(args.verbose))
    report = replace(report, provenance=provenance, by=tuple(args.by), at_least=args.at_least)
    interrupted = report.unfinished and not report.errors
    if text is None:
        print(_document(report, args))
    elif report.results or interrupted:
        print(text.summary(report, time.monotonic() - started))
    if depfile is not None:
        write_atomically(args.depfile, depfile)
    if args.out is not None:
        from nesalc.report.folder import write_folder

        print(f"report: {write_folder(args.out, report)}", file=sys.stderr)
    return INTERRUPTED if interrupted else report.exit_status(args.deny_warnings)


def _share(text: str) -> Fraction:
    try:
        return parse_share(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


class _Transcript:
    """Prints each property and its diagnostics in source order, as soon as it is complete."""

    def __init__(self, loaded: Loaded, text: TextReport | None) -> None:
        self.answers: dict[int, Result | Refusal] = {}
        self._text = text
        self._waiting = deque(families(loaded.tasks))
        self._said: set[Diagnostic] = set()

    def say(self, diagnostics: list[Diagnostic]) -> None:
        print_diagnostics(each for each in dict.fromkeys(diagnostics) if each not in self._said)
        self._said.update(diagnostics)

    @property
    def is_ready(self) -> bool:
        return bool(self._waiting) and all(index in self.answers for index in reversed(self._waiting[0]))

    def print_next(self) -> None:
        answers = [self.answers[index] for index in self._waiting.popleft() if index in self.answers]
        if self._text and (results := [each for each in answers if isinstance(each, Result)]):
            print(self._text.family(results), flush=True)
        self.say([each for answer in answers for each in answer.diagnostics])

    def print_rest(self) -> None:
        while self._waiting:
            self.print_next()


def _decide(loaded: Loaded, how: RunOptions, text: TextReport | None, verbose: bool) -> Report:
    transcript = _Transcript(loaded, text)
    transcript.say(loaded.errors + loaded.warnings)
    answers = run_tasks(loaded.tasks, how)
    try:
        with closing(ProgressBar(0 if verbose else len(loaded.tasks))) as bar, closing(answers):
            for index, answer in answers:
                transcript.answers[index] = answer
                bar.advance()
                while transcript.is_ready:
                    with bar.hidden():
                        transcript.print_next()
    except KeyboardInterrupt:
        transcript.say([Diagnostic("interrupted; these are the results so far", severity="note")])
    except InputError as error:
        transcript.say(list(error.diagnostics))
        loaded.errors += error.diagnostics
    transcript.print_rest()
    return Report.of(loaded, transcript.answers)


def _document(report: Report, args: argparse.Namespace) -> str:
    if args.format == "json":
        return render_json(report)
    from nesalc.report.junit import render_junit

    return render_junit(report, args.deny_warnings)


def _depfile(loaded: Loaded, args: argparse.Namespace) -> bytes | None:
    """A name that it cannot hold joins the errors."""
    if args.depfile is None:
        return None
    target = args.depfile_target or args.depfile.parent / args.depfile.stem
    try:
        return render_depfile(target, loaded.dependencies)
    except InputError as error:
        loaded.errors += error.diagnostics
        return None
