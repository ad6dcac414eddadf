"""Flags that several commands share."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nesalc.backends.registry import BACKEND_NAMES, COMMAND_PREFIX
from nesalc.diagnostics import InputError
from nesalc.driver.options import ARITHMETICS, DEFAULT_TIMEOUT, LoadOptions, RunOptions
from nesalc.outcome import Backend

_BACKENDS = f"{', '.join(BACKEND_NAMES)} or {COMMAND_PREFIX}PROGRAM"


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="a .nesal program, a .vnnlib query or an instances.csv"
    )


def add_load_options(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_query_options(parser)
    add_arithmetic(parser)


def add_program_options(parser: argparse.ArgumentParser, only: str = "only this property") -> None:
    group = parser.add_argument_group("what to load")
    group.add_argument(
        "-D",
        dest="defines",
        action="append",
        default=[],
        type=_definition,
        metavar="NAME=VALUE",
        help="replace a const, or the path of a network or data",
    )
    group.add_argument("--only", metavar="NAME", help=only)


def add_arithmetic(parser: argparse.ArgumentParser, default: str | None = "real") -> None:
    summary = f"float covers the runtime's rounding (default: {default or 'what the query declares'})"
    parser.add_argument("--arithmetic", choices=ARITHMETICS, default=default, help=summary)


def add_query_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for VNN-LIB queries")
    group.add_argument(
        "--network",
        dest="networks",
        action="append",
        default=[],
        type=_network,
        metavar="[NAME=]PATH",
        help="a network of a VNN-LIB query",
    )
    group.add_argument("--strict-types", action="store_true", help="refuse VNN-LIB queries that declare float types")


def load_options(args: argparse.Namespace) -> LoadOptions:
    return LoadOptions(dict(args.defines), args.only, networks(args), args.strict_types, arithmetic=args.arithmetic)


def networks(args: argparse.Namespace) -> dict[str | None, Path]:
    paths = dict(args.networks)
    if len(paths) < len(args.networks):
        raise InputError.at(None, "two --network flags give the same network", "name each one: --network NAME=PATH")
    return paths


def add_run_options(parser: argparse.ArgumentParser, timeout_for: str = "each instance") -> None:
    group = parser.add_argument_group("how to decide")
    add_backend(group)
    group.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help=f"wall-clock limit for {timeout_for} (default: {DEFAULT_TIMEOUT:g})",
    )
    group.add_argument("-j", "--jobs", type=count, metavar="N", help="cores to use in all (default: every core)")
    group.add_argument("--device", default="cpu", help="where bounds are computed: cpu (default) or cuda")
    group.add_argument("--cegar", action="store_true", help="wrap the backend in abstraction refinement")
    group.add_argument("--rules", type=Path, metavar="FILE", help="use inferred rules as lemmas")
    group.add_argument("--lemmas", action="store_true", help="let a family share proofs of the network's tail")
    group.add_argument("--no-differential", action="store_true", help="bound each call of similar networks alone")
    group.add_argument("--certify", action="store_true", help="count a proof only if the auditor accepts it")
    group.add_argument("--certificates", type=Path, metavar="DIR", help="the same, and keep the certificates here")
    group.add_argument("--cache", type=Path, metavar="DIR", help="keep verdicts here, and reuse them")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run the instances on this Dask cluster")
    add_verbose(parser)


def add_backend(parser: argparse._ActionsContainer) -> None:
    summary = f"{_BACKENDS}, which runs `PROGRAM verify` (default: auto)"
    parser.add_argument("--backend", type=_backend, default="auto", metavar="NAME", help=summary)


def _backend(text: str) -> str:
    if text not in BACKEND_NAMES and not text.startswith(COMMAND_PREFIX):
        raise argparse.ArgumentTypeError(f"invalid choice: `{text}` (choose from {_BACKENDS})")
    return text


def add_engine_options(parser: argparse.ArgumentParser, timeout_for: str) -> None:
    """For the commands that take no other backend."""
    group = parser.add_argument_group("how to prove")
    limit = f"wall-clock limit for {timeout_for} (default: {DEFAULT_TIMEOUT:g})"
    group.add_argument("--timeout", type=seconds, metavar="SECONDS", help=limit)
    group.add_argument("-j", "--jobs", type=count, metavar="N", help="cores to use in all (default: every core)")
    group.add_argument("--device", default="cpu", help="where bounds are computed: cpu (default) or cuda")
    group.add_argument("--certify", action="store_true", help="count a proof only if the auditor accepts it")
    add_verbose(parser)


def engine_options(args: argparse.Namespace) -> RunOptions:
    return RunOptions(timeout=args.timeout, jobs=args.jobs, device=args.device, certify=args.certify)


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="count", default=0, help="say on standard error what is tried; -vv says more"
    )


def run_options(args: argparse.Namespace) -> RunOptions:
    options = RunOptions(
        backend=args.backend,
        timeout=args.timeout,
        jobs=args.jobs,
        device=args.device,
        differential=not args.no_differential,
        cegar=args.cegar,
        lemmas=None if args.rules is None else _lemmas(args.rules),
        box_lemmas=args.lemmas,
        cache=args.cache,
        scheduler=args.scheduler,
        certify=args.certify,
        certificates=args.certificates,
    )
    options.require_arithmetic(args.arithmetic)
    return options


def _lemmas(rules: Path) -> Callable[[Backend], Backend]:
    from nesalc.rules.lemmas import with_rules

    return partial(with_rules, rules_path=rules)


def seconds(text: str) -> float:
    value = float(text)
    if math.isnan(value) or value <= 0:
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not `{text}`")
    return value


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not `{text}`")
    return int(text)


def _definition(text: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not `{text}`")
    return name, value


def _network(text: str) -> tuple[str | None, Path]:
    name, separator, path = text.partition("=")
    return (name, Path(path)) if separator and not Path(text).is_file() else (None, Path(text))
