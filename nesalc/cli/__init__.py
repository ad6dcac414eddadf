"""The `nesalc` command. Nothing here may import NumPy, whose threads are set up before it loads."""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from nesalc.diagnostics import Diagnostic, InputError, did_you_mean
from nesalc.driver.blas import use_one_thread
from nesalc.report.diagnostics import print_diagnostics
from nesalc.version import VERSION

COMMANDS = {
    "check": "decide the properties in NeSAL programs, VNN-LIB queries or an instances.csv",
    "audit": "check the certificates of proofs, with no search and no solver",
    "lint": "compile without deciding, and report errors and warnings",
    "emit": "write properties in another verifier's format",
    "threshold": "find the value of a constant at which a property stops holding",
    "bound": "prove the range of an expression",
    "repair": "change the weights of a network until its properties are proved",
    "inspect": "list a network's inputs, outputs and the tensors one can cut at",
    "fmt": "format NeSAL programs",
    "lsp": "serve an editor over standard input and output",
    "rules": "infer rules from activations, prove them, and monitor with them",
    "verify": "decide one query, as the VNN-LIB standard specifies",
    "supports": "list capabilities, as the VNN-LIB standard specifies",
}

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

_ALLOCATIONS_PER_COLLECTION = 20_000  # Importing and compiling make many objects and little garbage.
_REPEAT_SECONDS = 1.0


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv` this owns the process."""
    if argv is not None:
        return _run(list(argv))
    _set_up_process()
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # The first to be registered is the last to run.
    statuses.append(_run_as_process())
    return statuses[0]


def _leave(statuses: list[int]) -> None:
    """Taking every module apart would be a tenth of a small check."""
    if statuses:
        with contextlib.suppress(OSError):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
        os._exit(statuses[0])


def _run_as_process() -> int:
    try:
        return _run(sys.argv[1:])
    except Exception as error:  # Python's own status for it, 1, would read as a violation.
        if sys.flags.dev_mode:
            raise
        hint = "this is a fault in nesalc; set PYTHONDEVMODE=1 to see where"
        print_diagnostics([Diagnostic(f"an internal error: {type(error).__name__}: {error}", hint=hint)])
        return BAD_INPUT
    finally:
        _on_interrupt(signal.SIG_IGN)
        gc.freeze()  # Spares the last collection, since the process is about to end.


def _run(arguments: list[str]) -> int:
    try:
        args = _parse(arguments)
        from nesalc.cli.log import showing_log  # Not before, as `--help` needs neither.
        from nesalc.data.decimals import long_integers

        with showing_log(getattr(args, "verbose", 0)), long_integers():
            status: int = args.run_command(args)
        sys.stdout.flush()
    except InputError as error:
        print_diagnostics(error.diagnostics)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _abandon_output()
        return PIPE_CLOSED
    except MemoryError:
        print_diagnostics([Diagnostic("out of memory")])
        return BAD_INPUT
    except OSError as error:
        _abandon_output()
        print_diagnostics([Diagnostic(str(error))])
        return BAD_INPUT
    return status


def _set_up_process() -> None:
    use_one_thread()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    _on_interrupt(_Interrupts())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


class _Interrupts:
    """An interrupt right after another is the same request, and must not cut short the results or the clearing up."""

    _last = -math.inf

    def __call__(self, number: int, frame: object) -> None:
        if (now := time.monotonic()) - self._last > _REPEAT_SECONDS:
            self._last = now
            raise KeyboardInterrupt


def _on_interrupt(handler: _Interrupts | signal.Handlers) -> None:
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # As a shell leaves it for a job in the background.
        signal.signal(signal.SIGINT, handler)


def _abandon_output() -> None:
    """Drop what standard output cannot take, or Python would try again on exit and print the failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Files may also follow flags, which argparse alone does not allow in a subcommand."""
    parser = _parser(arguments)
    args, rest = parser.parse_known_args(arguments)
    if rest and (not hasattr(args, "files") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.files += map(Path, rest)
    return args


def _parser(arguments: list[str]) -> argparse.ArgumentParser:
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    if chosen is not None and chosen not in COMMANDS:
        hint = f"did you mean `nesalc check {chosen}`?" if os.path.isfile(chosen) else did_you_mean(chosen, COMMANDS)
        raise InputError.at(None, f"`{chosen}` is not a command", hint or "`nesalc --help` lists them")
    parser = argparse.ArgumentParser(
        prog="nesalc", description="A compiler and verifier for properties of neural networks."
    )
    parser.add_argument("--name", action="version", version="nesalc", help="show the verifier's name and exit")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = importlib.import_module(f"nesalc.cli.commands.{name}")
            module.configure(command)
            command.set_defaults(run_command=module.run)
    return parser
