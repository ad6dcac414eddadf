"""`nesalc lsp`: the language server."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted because some editors pass it; it is the default")


def run(args: argparse.Namespace) -> int:
    from nesalc.lsp.server import server

    server.start_io()
    return 0
