"""The results of `nesalc audit`."""

from itertools import groupby

from nesalc.driver import naming
from nesalc.driver.report import Report
from nesalc.driver.result import Result
from nesalc.report import wording
from nesalc.report.json import diagnostic_fields, document
from nesalc.report.style import Colour, Paint, duration

_SHOWN_FAILURES = 6  # For each property.


def render_audit_json(report: Report) -> str:
    fields = ("file", "property", "instance", "certified", "reason")
    results = [
        {**{name: getattr(each, name) for name in fields}, "seconds": round(each.seconds, 4)} for each in report.results
    ]
    return document(results=results, errors=[diagnostic_fields(each) for each in report.errors])


def render_audit_text(report: Report, paint: Paint, seconds: float) -> str:
    lines = []
    for file, results in groupby(report.results, lambda result: result.file):
        lines.append(paint(file, "bold"))
        lines += [line for family in wording.by_property(results) for line in _family(family, paint)]
    tally = f"{sum(each.certified for each in report.results):,} of {len(report.results):,} certified"
    return "\n".join([*lines, "", f"{paint(tally, 'bold')} in {duration(seconds)}"])


def _family(family: list[Result], paint: Paint) -> list[str]:
    failed = [each for each in family if not each.certified]
    colour: Colour = "red" if failed else "green"
    verdict = "not certified" if failed else "certified"
    if len(family) > 1:
        verdict = f"{len(family) - len(failed):,} of {len(family):,} certified"
    mark, cost = wording.MARKS["violated" if failed else "holds"], duration(sum(each.seconds for each in family))
    lines = [
        f"  {paint(mark, colour)} {paint(family[0].property, 'bold')}  {paint(verdict, colour)}  {paint(cost, 'dim')}"
    ]
    for each in failed[:_SHOWN_FAILURES]:
        lines.append(
            f"      for {naming.bindings(each.instance)}: {each.reason}" if each.instance else f"      {each.reason}"
        )
    left = len(failed[_SHOWN_FAILURES:])
    return [*lines, f"      and {left:,} more; --format json lists them all"] if left else lines
