"""`nesalc fmt`: lay programs out, in place."""

import argparse
from pathlib import Path

from nesalc.cli import BAD_INPUT
from nesalc.data.files import read_bytes, write_atomically
from nesalc.diagnostics import InputError, Span
from nesalc.report.diagnostics import print_diagnostics
from nesalc.syntax.formatter import format_source, with_line_ends_of
from nesalc.syntax.source import Source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a .nesal program")
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit with status 1 if a file would change"
    )


def run(args: argparse.Namespace) -> int:
    status = 0
    for path in args.files:
        try:
            formatted = _formatted(path)
            if formatted is None:
                continue
            if args.check:
                status = max(status, 1)
            else:
                write_atomically(path, formatted)
            print(f"{'would reformat' if args.check else 'reformatted'} {path}")
        except InputError as error:
            print_diagnostics(error.diagnostics)
            status = BAD_INPUT
    return status


def _formatted(path: Path) -> str | None:
    """The new text, or None if the file is formatted already."""
    if path.suffix.lower() != ".nesal":
        raise InputError.at(Span(str(path)), "only .nesal programs can be formatted")
    source = Source.read(path)
    formatted = format_source(source)
    return None if formatted == source.text else with_line_ends_of(read_bytes(path).decode(), formatted)
