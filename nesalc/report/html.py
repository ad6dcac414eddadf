"""One self-contained page: no script, and nothing loaded from elsewhere."""

import base64
from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files
from itertools import groupby
from urllib.parse import quote

import numpy as np

from nesalc.driver import naming
from nesalc.driver.report import Report
from nesalc.driver.result import Counterexample, Result
from nesalc.ir.exact import Array
from nesalc.report import wording
from nesalc.report.diagnostics import render
from nesalc.report.grid import Grid
from nesalc.report.pictures import pictures
from nesalc.report.style import duration
from nesalc.version import VERSION

_EXAMPLES = 12  # For each property.
_GRID_COLUMNS = 40
_BARS = 100
_BAR_WIDTH = 17
_BAR_HEIGHT = 120


def render_html(report: Report, saved: Mapping[int, str]) -> str:
    """`saved` has the name of each counterexample's file, by the `id` of its result."""
    style = (files("nesalc.report") / "report.css").read_text(encoding="utf-8")
    unfinished = f", {report.unfinished:,} not finished" if report.unfinished else ""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>nesalc report</title><style>{style}</style>",
        f"<h1>{wording.tally(report.results) or 'No results'}{unfinished}</h1><small>nesalc {VERSION}</small>",
        *(_block([render(each)]) for each in (*report.errors, *report.warnings)),
    ]
    for file, results in groupby(report.results, lambda result: result.file):
        cards = (_card(family, report, saved) for family in wording.by_property(results))
        parts += [f'<h2>{escape(file)}</h2><div class="cards">', *cards, "</div>"]
    return "\n".join(parts) + "</html>\n"


def _card(family: list[Result], report: Report, saved: Mapping[int, str]) -> str:
    leader = wording.worst(family)
    status = wording.status(leader)
    source = report.sources.get((leader.file, leader.property))
    notable = sorted((each for each in family if wording.details(each)), key=lambda each: not each.counterexample)
    parts = [
        f'<article class="{status}"><h3>{escape(leader.property)}</h3>',
        f'<p><span class="verdict">{wording.MARKS[status]} {escape(wording.headline(family))}</span> ',
        f"<small>{duration(sum(each.seconds for each in family))}</small></p>",
        _block([source] if source else []),
        _verdicts(family) if len(family) > 1 else "",
    ]
    shown = [_instance(each, len(family) > 1, saved.get(id(each))) for each in notable[:_EXAMPLES]]
    more = f"<details><summary>{len(shown) - 1} more</summary>{''.join(shown[1:])}</details>" if shown[1:] else ""
    return "".join([*parts, *shown[:1], more, "</article>"])


def _verdicts(family: list[Result]) -> str:
    grid = Grid.of(family)
    if grid is None or len(grid.columns) > _GRID_COLUMNS:
        return f'<div class="strip">{"".join(_cell(each, "span") for each in family)}</div>'
    rows = ["".join(f"<th>{escape(each)}</th>" for each in (grid.corner, *grid.columns))]
    for label, row in grid.rows.items():
        cells = (_cell(row[each], "td") if each in row else "<td></td>" for each in grid.columns)
        rows.append(f"<th>{escape(label)}</th>{''.join(cells)}")
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _cell(result: Result, tag: str) -> str:
    status = wording.status(result)
    tip = escape(f"{naming.bindings(result.instance)}: {status}")
    return f'<{tag} class="{status}" title="{tip}">{wording.MARKS[status]}</{tag}>'


def _instance(result: Result, named: bool, file: str | None) -> str:
    heading = f"<h4>{escape(naming.bindings(result.instance))}</h4>" if named else ""
    figures = _figures(result.counterexample) if result.counterexample else ""
    link = f'<small><a href="{quote(file)}">{escape(file)}</a></small>' if file else ""
    return heading + figures + _block(wording.details(result)) + link


def _figures(example: Counterexample) -> str:
    figures = {
        caption: f'<img alt="{escape(caption)}" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'
        for caption, picture in pictures(example)
    }
    for name, values in {**example.inputs, **example.outputs}.items():
        if name not in figures and 1 < values.size <= _BARS and np.isfinite(values).all():
            figures[name] = _bars(values.ravel())
    parts = (f"<figure>{body}<figcaption>{escape(caption)}</figcaption></figure>" for caption, body in figures.items())
    return f'<div class="figures">{"".join(parts)}</div>'


def _bars(values: Array) -> str:
    high, low = max(values.max(), 0), min(values.min(), 0)
    scale = _BAR_HEIGHT / (high - low or 1)
    bars = (
        f'<rect class="{"top" if index == values.argmax() else ""}" x="{index * _BAR_WIDTH + 1}" '
        f'y="{(high - max(value, 0)) * scale:.1f}" width="{_BAR_WIDTH - 2}" height="{max(abs(value) * scale, 1):.1f}">'
        f"<title>[{index}] = {value:.6g}</title></rect>"
        f'<text x="{(index + 0.5) * _BAR_WIDTH}" y="{_BAR_HEIGHT + 13}">{index}</text>'
        for index, value in enumerate(values)
    )
    return f'<svg role="img" viewBox="0 0 {len(values) * _BAR_WIDTH} {_BAR_HEIGHT + 16}">{"".join(bars)}</svg>'


def _block(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    return f"<pre>{escape(text)}</pre>" if text else ""
