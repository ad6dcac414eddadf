"""One self-contained page, to be read, printed and filed: no script, and nothing loaded from elsewhere."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby, starmap
from urllib.parse import quote

from nesalc.driver import naming
from nesalc.driver.provenance import Provenance
from nesalc.driver.report import Report
from nesalc.driver.result import Result
from nesalc.driver.totals import Total, totals
from nesalc.outcome import Verdict
from nesalc.report import families, wording
from nesalc.report.diagnostics import render
from nesalc.report.figures import render_figures
from nesalc.report.grid import Grid
from nesalc.report.plot import render_plot
from nesalc.report.records import render_records
from nesalc.report.style import counted, duration
from nesalc.version import VERSION

# The name of each counterexample's file, by the `id` of the counterexample.
Saved = Mapping[int, str]

_EXAMPLES = 12  # For each property, and for each file of queries.
_GRID_COLUMNS = 24
_GRID_ROWS = 24
_CONSTANT_WIDTH = 400


def render_html(report: Report, saved: Saved) -> str:
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    return f'{head}<title>nesalc report</title><body class="nesalc page">{_body(report, saved)}</body></html>\n'


def render_fragment(report: Report) -> str:
    """For a page of someone else's, such as a notebook."""
    return f'<div class="nesalc">{_body(report, {})}</div>'


def _body(report: Report, saved: Saved) -> str:
    style = (files("nesalc.report") / "report.css").read_text(encoding="utf-8")
    counts = [wording.tally(report.results) or "No results"]
    counts += [counted(len(report.errors), "error")] if report.errors else []
    counts += [f"{report.unfinished:,} not finished"] if report.unfinished else []
    parts = [f"<style>{style}</style><h1>{', '.join(counts)}</h1>", _gate(report), _facts(report)]
    parts += [_block([render(each)]) for each in (*report.errors, *report.warnings)]
    for file, results in groupby(report.results, lambda result: result.file):
        parts += [f"<h2>{escape(file)}</h2>", *_file(wording.by_property(results), report, saved)]
    if report.provenance is not None:
        parts += ["<h2>Files read</h2>", _digests(report.provenance)]
    return "\n".join(parts)


def _gate(report: Report) -> str:
    if report.at_least is None or not report.results or report.unfinished or report.errors:
        return ""
    status, words = "holds" if report.passes_gate else "violated", families.gate(report.totals(), report.at_least)
    return f'<p class="gate">{_verdict(status, words[0].upper() + words[1:])}</p>'


def _facts(report: Report) -> str:
    proofs = [each for each in report.results if each.verdict is Verdict.HOLDS]
    cached = sum(each.cached for each in report.results)
    facts = {
        "Verifier": f"nesalc {VERSION}",
        "Arithmetic": ", ".join(dict.fromkeys(each.arithmetic for each in report.results)),
        "Certified": f"{sum(each.certified for each in proofs):,} of {counted(len(proofs), 'proof')}" if proofs else "",
        "From the cache": counted(cached, "result") if cached else "",
    }
    if (provenance := report.provenance) is not None:
        options = provenance.options
        facts["Backend"] = options.backend + ", with cegar" * options.cegar
        facts["Time limit"] = f"{options.timeout:g} s each" if options.timeout else ""
        facts["Started"] = f"{provenance.started:%Y-%m-%d %H:%M:%S} UTC"
    cells = (f"<div><dt>{name}</dt><dd>{escape(value)}</dd></div>" for name, value in facts.items() if value)
    return f"<dl>{''.join(cells)}</dl>"


def _digests(provenance: Provenance) -> str:
    rows = [
        [escape(each.path or f"{each.name} (in memory)"), each.kind, f"<code>{each.sha256 or 'not readable'}</code>"]
        for each in provenance.files
    ]
    return _table(["Path", "Kind", "SHA-256"], rows)


def _file(properties: list[list[Result]], report: Report, saved: Saved) -> list[str]:
    """A program has a card for each property. A table of queries has a row for each, and cards for its failures."""
    file = properties[0][0].file
    constants = report.provenance.constants.get(file, {}) if report.provenance else {}
    parts = [f"<p>Constants: {', '.join(starmap(_constant, constants.items()))}</p>"] if constants else []
    if len(properties) > 1:
        parts.append(_table(["Property", "Verdict", "Proof", "Time"], map(_summary, properties)))
        if (file, properties[0][0].property) not in report.sources:
            properties = [each for each in properties if wording.details(each[0])][:_EXAMPLES]
    return parts + [_card(family, report, saved) for family in properties]


def _constant(name: str, value: object) -> str:
    """With all its digits, if that is short."""
    text = json.dumps(value).replace('"', "")
    return f"<code>{escape(name)} = {escape(text if len(text) <= _CONSTANT_WIDTH else naming.numbers(value))}</code>"


def _summary(family: list[Result]) -> list[str]:
    verdict = _verdict(wording.status(wording.worst(family)), wording.headline(family))
    return [escape(family[0].property), verdict, _certification(family), duration(sum(e.seconds for e in family))]


def _certification(family: list[Result]) -> str:
    proofs = [each.certified for each in family if each.verdict is Verdict.HOLDS]
    if any(proofs):
        return "certified" if all(proofs) else f"{sum(proofs):,} of {len(proofs):,} certified"
    return "not certified" if proofs else ""


def _card(family: list[Result], report: Report, saved: Saved) -> str:
    leader = wording.worst(family)
    name, verdict, certification, cost = _summary(family)
    source = report.sources.get((leader.file, leader.property))
    notable = sorted((each for each in family if wording.details(each)), key=lambda each: not each.counterexample)
    shown = [_instance(each, len(family) > 1, saved) for each in notable[:_EXAMPLES]]
    parts = [
        f'<article class="{wording.status(leader)}"><header><h3>{name}</h3>',
        f"<p>{verdict} <small>{', '.join(filter(None, (certification, cost)))}</small></p></header>",
        _block([source] if source else []),
        *(_family(family, report) if len(family) > 1 else []),
        *shown[:1],
        f"<details><summary>{len(shown) - 1} more</summary>{''.join(shown[1:])}</details>" if shown[1:] else "",
    ]
    return "".join(parts) + "</article>"


def _family(family: list[Result], report: Report) -> list[str]:
    parts = []
    if by := families.grouping(family, report.by):
        groups = totals(family, by)
        parts.append(f'<div class="totals">{render_plot(groups) or ""}{_totals(groups)}</div>')
    grid = Grid.of(family)
    if grid is not None and len(grid.columns) <= _GRID_COLUMNS and len(grid.rows) <= _GRID_ROWS:
        parts.append(_grid(grid))
    else:
        parts += [
            f'<p class="listed">{_verdict(status, f"{status}, {words}")} {escape(", ".join(values))}</p>'
            for status, words, values in families.failures(family)
        ]
    if len({each.certified for each in family if each.verdict is Verdict.HOLDS}) > 1:
        plain = (naming.bindings(e.instance) for e in family if e.verdict is Verdict.HOLDS and not e.certified)
        parts.append(f'<p class="listed">Not certified: {escape("; ".join(plain))}</p>')
    return parts


def _totals(groups: Sequence[Total]) -> str:
    heading, *rows = wording.totals_table(groups)
    return _table(heading, ([escape(cell) for cell in row] for row in rows), "numbers")


def _grid(grid: Grid) -> str:
    rows = ["".join(f"<th>{escape(each)}</th>" for each in (grid.corner, *grid.columns))]
    for label, row in grid.rows.items():
        cells = (_cell(row[each]) if each in row else "<td></td>" for each in grid.columns)
        rows.append(f"<th>{escape(label)}</th>{''.join(cells)}")
    return f'<table class="grid">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'


def _cell(result: Result) -> str:
    status = wording.status(result)
    tip = escape(f"{naming.bindings(result.instance)}: {status}")
    return f'<td class="{status}" title="{tip}">{wording.MARKS[status]}</td>'


def _instance(result: Result, named: bool, saved: Saved) -> str:
    heading = f"<h4>{escape(naming.bindings(result.instance))}</h4>" if named else ""
    figures = "".join(render_records(each.records) + render_figures(each) for each in result.counterexamples)
    names = [saved[id(each)] for each in result.counterexamples if id(each) in saved]
    links = " ".join(f'<a href="{quote(name)}">{escape(name)}</a>' for name in names)
    return (
        f"<section>{heading}{figures}{_block(wording.details(result, records=False))}<small>{links}</small></section>"
    )


def _verdict(status: str, words: str) -> str:
    return f'<span class="verdict {status}">{wording.MARKS[status]} {escape(words)}</span>'


def _table(heading: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "") -> str:
    """The heading is text, and the rows are HTML."""
    head = "".join(f"<th>{escape(each)}</th>" for each in heading)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="rows {kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _block(lines: list[str]) -> str:
    text = "\n".join(lines)
    return f"<pre>{escape(text)}</pre>" if lines else ""
