"""A suite is a folder with `expected.csv` (file, index, verdict, vacuous) and either programs or an `instances.csv`."""

import csv
import tempfile
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from nesalc.driver.load import LoadOptions, load_files


@dataclass(frozen=True)
class Item:
    """A program, or a network and a VNN-LIB query, with the expected verdict of each of its instances."""

    paths: tuple
    expected: tuple


@dataclass(frozen=True)
class Suite:
    folder: str
    label: str  # Of the selection.
    items: tuple

    @property
    def name(self):
        return f"`{self.folder}`{self.label}"

    @property
    def expected(self):
        return [row for item in self.items for row in item.expected]

    @property
    def is_vnnlib(self):
        return len(self.items[0].paths) == 2

    def thinned(self, most):
        """At most so many instances, evenly spaced. Only a translation runs part of a program."""
        pairs = [(item, row) for item in self.items for row in item.expected]
        if most is None or most >= len(pairs):
            return self
        chosen = (pairs[(2 * place + 1) * len(pairs) // (2 * most)] for place in range(most))
        return replace(self, label=f"{self.label}, {most} spaced", items=tuple(Item(i.paths, (r,)) for i, r in chosen))

    def files(self, scratch):
        """What to hand to `nesalc check`."""
        if not self.is_vnnlib:
            return [item.paths[0] for item in self.items]
        with (scratch / "instances.csv").open("w", newline="") as file:
            csv.writer(file).writerows((*item.paths, 300) for item in self.items)
        return [scratch / "instances.csv"]

    def instances(self):
        with tempfile.TemporaryDirectory() as scratch:
            return load_files(self.files(Path(scratch)), LoadOptions()).instances


def read_suite(root, choice):
    """`NAME` is a whole suite, `NAME:6` every sixth file or row, `NAME:1,16` those rows, `NAME:eps*` what matches."""
    name, _, selection = choice.partition(":")
    folder = Path(root, name).resolve()
    with (folder / "expected.csv").open(newline="") as file:
        expected = list(csv.DictReader(file))
    if expected[0]["file"] == "instances.csv":
        with (folder / "instances.csv").open(newline="") as file:
            rows = zip(csv.reader(file), expected, strict=True)
            items = [Item((folder / network, folder / query), (row,)) for (network, query, _), row in rows]
    else:
        programs = dict.fromkeys(row["file"] for row in expected)
        items = [Item((folder / each,), tuple(row for row in expected if row["file"] == each)) for each in programs]
    label, items = _select(items, selection)
    if not items:
        raise ValueError(f"nothing in {folder} matches `{selection}`")
    return Suite(folder.name, label, tuple(items))


def _select(items, selection):
    if not selection:
        return "", items
    if selection.isdigit():
        return f", one in {selection}", items[:: int(selection)]
    if selection.replace(",", "").isdigit():
        numbers = [int(each) for each in selection.split(",") if each]
        return f", sample of {len(numbers)}", [items[number - 1] for number in numbers]
    return f", `{selection}`", [item for item in items if any(fnmatch(path.name, selection) for path in item.paths)]


@dataclass(frozen=True)
class Score:
    """Results in the form of `nesalc check --format json`, beside the expected rows."""

    suite: Suite
    results: list
    seconds: float | None  # By the wall clock, start-up and unsolved instances included.

    def _judged(self):
        for row, result in zip(self.suite.expected, self.results, strict=True):
            if result["verdict"] != "unknown":
                vacuity = {"true": True, "false": False}.get(row["vacuous"]), result.get("vacuous")
                yield result, row["verdict"] in ("open", result["verdict"]) and set(vacuity) != {True, False}

    @property
    def solved(self):
        return [result for result, right in self._judged() if right]

    @property
    def wrong(self):
        return sum(not right for _, right in self._judged())

    @property
    def cells(self):
        seconds = "not kept" if self.seconds is None else f"{self.seconds:.1f}"
        return [f"{len(self.solved):,} of {len(self.results):,}", str(self.wrong), seconds]


SCORE_COLUMNS = ["Solved", "Wrong", "Wall seconds"]
PROCESSOR_COLUMNS = ["Solved", "Wrong", "Processor seconds"]
