"""Measure nesalc on suites with known verdicts, and rewrite one table of the performance page."""

import argparse
import os
from pathlib import Path

from tests.benchmarks.page import rewrite
from tests.benchmarks.peers import TOOLS
from tests.benchmarks.sections import SECTIONS
from tests.benchmarks.suites import read_suite
from tests.support.commands import ROOT


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("section", choices=list(SECTIONS))
    parser.add_argument("folder", type=Path, help="it holds a folder for each suite")
    parser.add_argument("suites", nargs="+", help=read_suite.__doc__)
    parser.add_argument("--timeout", type=int, default=30, help="seconds for each instance")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    parser.add_argument("--save", type=Path, help="suites: keep the results in this folder, as SUITE.json")
    parser.add_argument("--saved", type=Path, help="suites: run nothing, and read SUITE.json from this folder")
    parser.add_argument("--backends", nargs="+", default=["marabou", "milp", "native"], help="cegar: as for --backend")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cegar: instances to run side by side")
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS), help="peers: the default is all that are installed")
    parser.add_argument("--most", type=int, help="peers, certificates: only so many instances of each suite")
    parser.add_argument("--stretch", type=int, help="peers: count processor time, and allow so many times the limit")
    parser.add_argument("--log", type=Path, help="peers: add each run to this CSV file, and repeat no peer's run in it")
    parser.add_argument("--table", help="the table's name in the page; the default is the section's")
    args = parser.parse_args(arguments)
    try:
        suites = [read_suite(args.folder, choice) for choice in args.suites]
    except (OSError, ValueError, IndexError) as error:
        parser.error(f"cannot read the suites: {error}")
    table = SECTIONS[args.section](suites, args)
    rewrite(args.page, args.table or args.section, table)
    print(table.render(), end="")


if __name__ == "__main__":
    main()
