"""Results as JUnit XML, which CI services display: a suite for each file and a case for each instance."""

import re
from fractions import Fraction
from itertools import groupby
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nesalc.diagnostics import Diagnostic
from nesalc.driver import naming
from nesalc.driver.report import Report
from nesalc.driver.result import Result
from nesalc.driver.totals import Total
from nesalc.outcome import Verdict
from nesalc.report import families, wording
from nesalc.report.diagnostics import place, render

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_junit(report: Report, deny_warnings: bool = False) -> str:
    """A violation is a failure. An unknown is an error, as a skipped case would let a build pass."""
    root = Element("testsuites", name="nesalc")
    for file, results in groupby(report.results, lambda result: result.file):
        SubElement(root, "testsuite", name=file).extend([_case(each) for each in results])
    faults = [_fault(each, "error") for each in report.errors]
    faults += [_fault(each, "failure") for each in report.warnings if deny_warnings]
    if report.unfinished:
        faults.append(_fault(Diagnostic(f"interrupted with {report.unfinished} not finished"), "error"))
    if faults:
        SubElement(root, "testsuite", name="diagnostics").extend(faults)
    if report.at_least is not None:
        SubElement(root, "testsuite", name="gate").extend([_gate(each, report.at_least) for each in report.totals()])
    for group in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(count, str(len(list(group.iter(tag)))))
        group.set("time", f"{sum(float(case.get('time', 0)) for case in group.iter('testcase')):.3f}")
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
    # Character references keep the document right in whatever encoding standard output has.
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + text.encode("ascii", "xmlcharrefreplace").decode()


def _case(result: Result) -> Element:
    name = naming.title(result.property, result.instance)
    case = Element("testcase", classname=result.file, name=name, time=f"{result.seconds:.3f}")
    if result.certified:
        SubElement(SubElement(case, "properties"), "property", name="certified", value="true")
    lines = wording.details(result)
    if result.verdict is not Verdict.HOLDS:
        tag = "failure" if result.verdict is Verdict.VIOLATED else "error"
        SubElement(case, tag, type=result.verdict.value, message=next(iter(lines), "")).text = "\n".join(lines)
    elif lines := [*lines, *map(render, result.diagnostics)]:
        SubElement(case, "system-out").text = "\n".join(lines)
    return case


def _gate(total: Total, least: Fraction) -> Element:
    case = Element("testcase", classname=total.file, name=f"gate: {naming.title(total.property, total.instance)}")
    if total.share() < least:
        SubElement(case, "failure", type="gate", message=families.gate([total], least))
    return case


def _fault(diagnostic: Diagnostic, tag: str) -> Element:
    case = Element("testcase", classname="diagnostics", name=place(diagnostic.span))
    SubElement(case, tag, type=diagnostic.severity, message=diagnostic.message).text = render(diagnostic)
    return case
