"""Results for a terminal: a line for each property, and under it only what needs a look."""

from collections.abc import Sequence

from nesalc.driver import naming
from nesalc.driver.report import Report
from nesalc.driver.result import Result
from nesalc.driver.totals import Total, totals
from nesalc.report import families, wording
from nesalc.report.grid import Grid
from nesalc.report.style import Colour, Paint, counted, duration

_COLOURS: dict[str, Colour] = {"violated": "red", "unknown": "yellow", "vacuous": "yellow", "holds": "green"}
_GRID_WIDTH = 110
_GRID_HEIGHT = 24
_FAILURE_LINES = 12
_FAILURE_WIDTH = 100
_BAR = 20


class TextReport:
    """Renders properties one at a time, as they finish."""

    def __init__(self, paint: Paint, by: Sequence[str] = ()) -> None:
        self._by = by
        self._paint = paint
        self._file: str | None = None

    def family(self, results: list[Result]) -> str:
        leader = wording.worst(results)
        heading = [] if leader.file == self._file else [self._paint(leader.file, "bold")]
        self._file = leader.file
        cost = "cached" if all(each.cached for each in results) else duration(sum(each.seconds for each in results))
        headline = wording.headline(results)
        if certified := sum(each.certified for each in results):
            headline += ", certified" if certified == len(results) else f", {certified:,} certified"
        verdict = self._paint(headline, _COLOURS[wording.status(leader)])
        line = f"  {self._mark(leader)} {self._paint(leader.property, 'bold')}  {verdict}  {self._paint(cost, 'dim')}"
        body = wording.details(leader) if len(results) == 1 else self._layout(results) + _examples(results)
        return "\n".join([*heading, line, *(f"      {each}" for each in body)])

    def summary(self, report: Report, seconds: float) -> str:
        parts = [wording.tally(report.results)] if report.results else []
        parts += [f"{certified:,} certified"] if (certified := sum(e.certified for e in report.results)) else []
        parts += [counted(len(report.errors), "error")] if report.errors else []
        parts += [f"{report.unfinished:,} not finished"] if report.unfinished else []
        lines = ["", f"{self._paint(', '.join(parts), 'bold')} in {duration(seconds)}"]
        if report.at_least is not None and report.results and not report.unfinished and not report.errors:
            words = families.gate(report.totals(), report.at_least)
            lines.append(self._paint(words, "green" if report.passes_gate else "red"))
        return "\n".join(lines)

    def _mark(self, result: Result) -> str:
        status = wording.status(result)
        return self._paint(wording.MARKS[status], _COLOURS[status])

    def _layout(self, results: list[Result]) -> list[str]:
        by, grid = families.grouping(results, self._by), Grid.of(results)
        lines = self._totals(totals(results, by)) if by else []
        if len(set(map(wording.status, results))) == 1:
            return lines
        if grid and len(grid.rows) <= _GRID_HEIGHT and sum(len(each) + 2 for each in grid.columns) <= _GRID_WIDTH:
            if not set(by) & set(self._by):
                return self._grid(grid)
            if len(results) <= families.LONG:
                return lines + self._grid(grid)
        return lines + self._failures(results)

    def _totals(self, groups: list[Total]) -> list[str]:
        table = wording.totals_table(groups)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        heading, *rows = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table)
        return [
            self._paint(heading, "dim"),
            *(f"{row}  {self._bar(each)}" for row, each in zip(rows, groups, strict=True)),
        ]

    def _bar(self, total: Total) -> str:
        """The proved from the left and the violated from the right."""
        proved, violated = _BAR * total.proved // total.count(), -(-_BAR * total.violated // total.count())
        between = "·" * (_BAR - proved - violated)
        return self._paint("█" * proved, "green") + self._paint(between, "yellow") + self._paint("░" * violated, "red")

    def _grid(self, grid: Grid) -> list[str]:
        margin = max(map(len, [grid.corner, *grid.rows]))
        lines = [self._paint("  ".join([grid.corner.ljust(margin), *grid.columns]), "dim")]
        for label, row in grid.rows.items():
            cells = [" " * (len(each) - 1) + (self._mark(row[each]) if each in row else " ") for each in grid.columns]
            lines.append("  ".join([self._paint(label.ljust(margin), "dim"), *cells]).rstrip())
        return lines

    def _failures(self, results: list[Result]) -> list[str]:
        groups, lines = families.failures(results), []
        for status, words, values in groups[:_FAILURE_LINES]:
            line = f"{words} {', '.join(values)}"
            if len(line) > _FAILURE_WIDTH:
                line = line[:_FAILURE_WIDTH].rpartition(", ")[0] + ", ..."
            lines.append(f"{self._paint(wording.MARKS[status], _COLOURS[status])} {line}")
        if len(groups) > _FAILURE_LINES or any(line.endswith("...") for line in lines):
            lines.append(self._paint("--out and --format json list them all", "dim"))
        return lines


def _examples(results: list[Result]) -> list[str]:
    """The details of the first instance with each verdict."""
    lines = []
    for status in wording.MARKS:
        first = next((each for each in results if wording.status(each) == status and wording.details(each)), None)
        if first is not None:
            lines += [f"for {naming.bindings(first.instance)}:", *(f"  {each}" for each in wording.details(first))]
    return lines
