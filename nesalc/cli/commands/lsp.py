"""`nesalc lsp`: the language server."""

import argparse
import os
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted because some editors pass it; it is the default")


def run(args: argparse.Namespace) -> int:
    from nesalc.lsp.server import server

    with open(os.dup(sys.stdout.fileno()), "wb") as output:  # The server closes what it is given.
        server.start_io(stdout=output)
    return server.protocol.exit_status
