"""`nesalc rules`. Each action is a module like a command."""

import argparse

from nesalc.cli.commands.rules import analyze, coverage, explain, monitor, prove

_ACTIONS = {"analyze": analyze, "prove": prove, "monitor": monitor, "explain": explain, "coverage": coverage}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "DATA is a .npy or .csv file, or SET.npz:KEY, with one input or label in each row."
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, module in _ACTIONS.items():
        summary = module.SUMMARY
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=parser.epilog)
        module.configure(action)
        action.set_defaults(run_action=module.run)


def run(args: argparse.Namespace) -> int:
    status: int = args.run_action(args)
    return status
