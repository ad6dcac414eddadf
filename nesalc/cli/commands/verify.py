"""`nesalc verify`: the VNN-LIB standard's interface, and VNN-COMP's."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from nesalc.cli import options
from nesalc.data.files import write_atomically
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.driver.counterexample import explain
from nesalc.driver.options import DEFAULT_TIMEOUT, RunOptions
from nesalc.driver.result import Result
from nesalc.driver.run import run_instances
from nesalc.outcome import OUT_OF_TIME, Verdict
from nesalc.replay.confirm import confirm
from nesalc.report.diagnostics import print_diagnostics
from nesalc.vnnlib import answer, read_document, read_query
from nesalc.vnnlib.document import Document
from nesalc.vnnlib.instances import locate, read_models
from nesalc.vnnlib.query import Models

_WORDS = {Verdict.HOLDS: "unsat", Verdict.VIOLATED: "sat", Verdict.UNKNOWN: "unknown"}
_LEAST_SECONDS = 0.01


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", type=Path, metavar="QUERY", help="a VNN-LIB 1.0 or 2.0 query")
    options.add_query_options(parser)
    parser.add_argument(
        "--timeout",
        type=options.seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"wall-clock limit (default: {DEFAULT_TIMEOUT:g})",
    )
    options.add_arithmetic(parser, default=None)
    options.add_backend(parser)
    parser.add_argument("-j", "--jobs", type=options.count, metavar="N", help="cores to use (default: every core)")
    parser.add_argument(
        "--serialise-assignments",
        "--assignments",
        dest="folder",
        type=Path,
        metavar="DIR",
        help="write each tensor of a witness as DIR/NAME.pb, in place of printing it",
    )
    options.add_verbose(parser)
    group = parser.add_argument_group("for VNN-COMP's harness")
    group.add_argument("--onnx", metavar="CELL", help="the networks as in the first cell of a row of instances.csv")
    group.add_argument("--result-file", type=Path, metavar="FILE", help="also write the answer here, in its format")


def run(args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.timeout
    query = locate(Path(), str(args.query))
    document = read_document(query)
    how = RunOptions(args.backend, jobs=args.jobs)
    how.require_arithmetic(args.arithmetic)
    follows_types = args.arithmetic is None and document.declares_floats and not args.strict_types
    arithmetic = "float" if follows_types and not how.obstacle_to_floats else args.arithmetic or "real"
    instance, notes = read_query(query, _models(args, document), strict_types=args.strict_types, arithmetic=arithmetic)
    print_diagnostics(notes)
    (result,) = run_instances([instance], replace(how, timeout=max(deadline - time.monotonic(), _LEAST_SECONDS)))
    if follows_types and how.obstacle_to_floats:
        result = _in_floats(result, query, _models(args, document))
    print_diagnostics([*result.diagnostics, *([Diagnostic(result.reason, severity="note")] if result.reason else [])])
    _answer(result, document, args)
    return 0


def _in_floats(result: Result, query: Path, models: Models) -> Result:
    """Of an answer over the reals, only a witness can carry over."""
    if result.verdict is Verdict.UNKNOWN:
        return result
    instance, _ = read_query(query, models, arithmetic="float")
    if result.counterexample is not None and confirm(instance.query, point := result.counterexample.point):
        return replace(result, counterexample=explain(instance, point, references=False))
    answer = f"it is {_WORDS[result.verdict]} over the reals, but `{result.backend}` cannot follow its float types"
    reason = f"{answer}; give `--arithmetic real` to take that answer"
    return replace(result, verdict=Verdict.UNKNOWN, counterexample=None, reason=reason)


def _models(args: argparse.Namespace, document: Document) -> Models:
    models = options.networks(args)
    for network in document.networks:
        if network.equal_to is not None and network.name in models:
            message = f"too many models: `{network.name}` is equal to `{network.equal_to}` and takes none"
            raise InputError.at(network.span, message)
    if args.onnx is not None and models:
        raise InputError.at(None, "--onnx and --network cannot be used together")
    return models if args.onnx is None else read_models(args.onnx, Path())


def _answer(result: Result, document: Document, args: argparse.Namespace) -> None:
    timed_out, witness = OUT_OF_TIME in (result.reason or ""), result.counterexample
    printed = ["timed-out" if timed_out else _WORDS[result.verdict]]
    filed = ["timeout" if timed_out else _WORDS[result.verdict]]
    if witness is not None:
        assignment = {**witness.inputs, **witness.outputs}
        filed += answer.competition_lines(document, assignment) if args.result_file else []
        if args.folder is None:
            printed += answer.assignment_lines(document, assignment)
        else:
            for name, content in answer.serialised(document, assignment):
                write_atomically(args.folder / f"{name}.pb", content)
        if not witness.replayed:
            message = "the witness satisfies the query over the reals, but not with ONNX Runtime's rounding"
            filed = ["unknown"]  # The competition's judge is the runtime, and it penalises a witness that fails there.
            print_diagnostics([Diagnostic(message, severity="note")])
    if args.result_file is not None:
        write_atomically(args.result_file, "\n".join(filed) + "\n")
    print("\n".join(printed))
