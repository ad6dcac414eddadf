"""Results for a terminal: a line for each property, and under it only what needs a look."""

from itertools import groupby

from nesalc.driver import naming
from nesalc.driver.report import Report
from nesalc.driver.result import Result
from nesalc.report import wording
from nesalc.report.grid import Grid
from nesalc.report.style import Colour, Paint, counted, duration

_COLOURS: dict[str, Colour] = {"violated": "red", "unknown": "yellow", "vacuous": "yellow", "holds": "green"}
_GRID_WIDTH = 110
_GRID_HEIGHT = 24
_RUNS = 6


class TextReport:
    """Renders properties one at a time, as they finish."""

    def __init__(self, paint: Paint) -> None:
        self._paint = paint
        self._file: str | None = None

    def family(self, results: list[Result]) -> str:
        leader = wording.worst(results)
        heading = [] if leader.file == self._file else [self._paint(leader.file, "bold")]
        self._file = leader.file
        cost = "cached" if all(each.cached for each in results) else duration(sum(each.seconds for each in results))
        verdict = self._paint(wording.headline(results), _COLOURS[wording.status(leader)])
        line = f"  {self._mark(leader)} {self._paint(leader.property, 'bold')}  {verdict}  {self._paint(cost, 'dim')}"
        body = wording.details(leader) if len(results) == 1 else self._layout(results) + _examples(results)
        return "\n".join([*heading, line, *(f"      {each}" for each in body)])

    def summary(self, report: Report, seconds: float) -> str:
        parts = [wording.tally(report.results)] if report.results else []
        parts += [counted(len(report.errors), "error")] if report.errors else []
        parts += [f"{report.unfinished:,} not finished"] if report.unfinished else []
        return f"\n{self._paint(', '.join(parts), 'bold')} in {duration(seconds)}"

    def _mark(self, result: Result) -> str:
        status = wording.status(result)
        return self._paint(wording.MARKS[status], _COLOURS[status])

    def _layout(self, results: list[Result]) -> list[str]:
        if len(set(map(wording.status, results))) == 1:
            return []
        grid = Grid.of(results)
        if grid and len(grid.rows) <= _GRID_HEIGHT and sum(len(each) + 2 for each in grid.columns) <= _GRID_WIDTH:
            return self._grid(grid)
        return self._runs(results)

    def _grid(self, grid: Grid) -> list[str]:
        margin = max(map(len, [grid.corner, *grid.rows]))
        lines = [self._paint("  ".join([grid.corner.ljust(margin), *grid.columns]), "dim")]
        for label, row in grid.rows.items():
            cells = [" " * (len(each) - 1) + (self._mark(row[each]) if each in row else " ") for each in grid.columns]
            lines.append("  ".join([self._paint(label.ljust(margin), "dim"), *cells]).rstrip())
        return lines

    def _runs(self, results: list[Result]) -> list[str]:
        """Stretches of one verdict: all of them if they are few, else the first that do not hold."""
        runs = [list(members) for _, members in groupby(results, wording.status)]
        if len(runs) > _RUNS:
            runs = [run for run in runs if wording.status(run[0]) != "holds"]
        lines = []
        for run in runs[:_RUNS]:
            ends = "  to  ".join(naming.bindings(each.instance) for each in (run[0], *run[1:][-1:]))
            lines.append(f"{self._mark(run[0])} {ends}")
        left = sum(map(len, runs[_RUNS:]))
        return [*lines, f"and {left:,} more; --format json lists them all"] if left else lines


def _examples(results: list[Result]) -> list[str]:
    """The details of the first instance with each verdict."""
    lines = []
    for status in wording.MARKS:
        first = next((each for each in results if wording.status(each) == status and wording.details(each)), None)
        if first is not None:
            lines += [f"for {naming.bindings(first.instance)}:", *(f"  {each}" for each in wording.details(first))]
    return lines
