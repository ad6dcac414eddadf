"""Write the negated properties for another verifier."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nesalc.cli.options import add_load_options, load_options
from nesalc.data.files import write_atomically
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.driver.load import load_files
from nesalc.emit import TARGETS, Emitted, emit
from nesalc.ir.query import Instance
from nesalc.report.diagnostics import print_diagnostics


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a NeSAL program, a VNN-LIB query or instances.csv")
    parser.add_argument("--target", required=True, choices=list(TARGETS))
    parser.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="a file, or a folder for several (default: standard output)"
    )
    parser.add_argument(
        "--cegar", action="store_true", help="write an abstraction, for which only `unsat` carries over"
    )
    add_load_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.arithmetic != "real":
        hint = "every target is about the reals; `nesalc check` takes the flag"
        raise InputError.at(None, f"the target `{args.target}` cannot express `--arithmetic float`", hint)
    loaded = load_files([args.file], load_options(args))
    print_diagnostics(loaded.warnings)
    if loaded.errors:
        raise InputError(*loaded.errors)
    instances = _abstracted(loaded.instances) if args.cegar else loaded.instances
    emitted = emit(instances, args.target, only_unsat_carries=args.cegar)
    _write(emitted, args.output)
    print_diagnostics(emitted.warnings)
    return 0


def _abstracted(instances: Sequence[Instance]) -> list[Instance]:
    from nesalc.passes.cegar import abstract_query

    abstracted, notes = [], []
    for instance in instances:
        query, sizes = abstract_query(instance.query)
        abstracted.append(replace(instance, query=query))
        message = "nothing to abstract, so the query is written as it is"
        if sizes is not None:
            change = f"{sizes.neurons} ReLUs are abstracted to {sizes.abstract}"
            message = f"{change if sizes.neurons else 'noise stands for some neurons'}; only `unsat` carries over"
        notes.append(Diagnostic(message, instance.span, severity="note"))
    print_diagnostics(list(dict.fromkeys(notes)))
    return abstracted


def _write(emitted: Emitted, path: Path | None) -> None:
    several = len(emitted.files) > 1
    if several and path is None:
        raise InputError.at(None, f"there are {len(emitted.files)} files to write", "name a folder with -o PATH")
    for name, content in emitted.files.items():
        if path is None:
            sys.stdout.write(content.decode())
        else:
            write_atomically(path / name if several or path.is_dir() else path, content)
