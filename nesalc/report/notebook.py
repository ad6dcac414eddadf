"""A report as the Python API gives it: one that shows itself, and writes itself down."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nesalc.driver import report
from nesalc.driver.result import Result
from nesalc.report import wording
from nesalc.report.folder import write_folder
from nesalc.report.html import render_fragment
from nesalc.report.json import render_json
from nesalc.report.style import Paint
from nesalc.report.text import TextReport

_COLUMNS = ("file", "property", "verdict", "vacuous", "certified", "arithmetic", "backend", "seconds", "reason")


class Report(report.Report):
    def rows(self) -> list[dict[str, Any]]:
        """A flat row for each instance, as `pandas.DataFrame` takes them, with a column for each family variable."""
        return list(map(_row, self.results))

    def total_rows(self, *by: str) -> list[dict[str, Any]]:
        """The same for each property, or for each value of these variables."""
        rows = []
        for total in self.totals(*by):
            counts = asdict(total) | {"share": float(total.share())}
            rows.append(_with_variables(counts, counts.pop("instance")))
        return rows

    def to_json(self) -> str:
        return render_json(self)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """What `--out` writes. Returns the path of the HTML report."""
        return write_folder(Path(folder), self)

    def __str__(self) -> str:
        text = TextReport(Paint(), self.by)
        seconds = sum(each.seconds for each in self.results)
        return "\n".join([*map(text.family, wording.by_property(self.results)), text.summary(self, seconds)])

    def _repr_html_(self) -> str:
        return render_fragment(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _row(result: Result) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in _COLUMNS} | {"verdict": result.verdict.value}
    return _with_variables(fields, result.instance)


def _with_variables(fields: dict[str, Any], variables: Any) -> dict[str, Any]:
    """They follow the property's name. One that is named like a column becomes `instance.NAME`."""
    columns = {f"instance.{name}" if name in fields else name: value for name, value in variables.items()}
    return {"file": fields["file"], "property": fields["property"], **columns, **fields}
