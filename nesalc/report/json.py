"""Results for programs. Fields may be added to a version of the document, but never changed or removed."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from nesalc.diagnostics import Diagnostic, Span
from nesalc.driver.report import Report
from nesalc.driver.result import Counterexample, Result
from nesalc.ir.exact import Array
from nesalc.version import VERSION

FORMAT = 1


def render_json(report: Report) -> str:
    return document(
        results=[_result(each) for each in report.results],
        errors=[diagnostic_fields(each) for each in report.errors],
        warnings=[diagnostic_fields(each) for each in report.warnings],
        notes=[diagnostic_fields(each) for each in report.notes],
        **({"unfinished": report.unfinished} if report.unfinished else {}),
        **_totals(report),
        **_provenance(report),
    )


def _totals(report: Report) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if report.at_least is not None or any(each.instance for each in report.results):
        fields["totals"] = [asdict(each) for each in report.totals()]
    if report.at_least is not None:
        fields["gate"] = {"at_least": float(report.at_least), "passed": report.passes_gate}
    return fields


def _provenance(report: Report) -> dict[str, Any]:
    if (provenance := report.provenance) is None:
        return {}
    options = provenance.options
    timeout = options.timeout if options.timeout != math.inf else None
    return {
        "run": {
            "nesalc": VERSION,
            "started": provenance.started.isoformat(),
            "backend": options.backend,
            "cegar": options.cegar,
            "timeout": timeout,
        },
        "files": [asdict(each) for each in provenance.files],
        "programs": [
            {
                "file": file,
                "constants": constants,
                "properties": {name: text for (own, name), text in report.sources.items() if own == file},
            }
            for file, constants in provenance.constants.items()
        ],
    }


def document(**fields: object) -> str:
    return json.dumps({"version": FORMAT, **fields})


def _result(result: Result) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "file": result.file,
        "property": result.property,
        "instance": result.instance,
        "verdict": result.verdict,
        "vacuous": result.vacuous,
        "reason": result.reason,
        "backend": result.backend,
        "seconds": round(result.seconds, 4),
        "counterexample": result.counterexample and counterexample_fields(result.counterexample),
        "arithmetic": result.arithmetic,
        "certified": result.certified,
    }
    if result.others:
        fields["counterexamples"] = list(map(counterexample_fields, result.counterexamples))
    if result.advice:
        fields["advice"] = result.advice
    if progress := result.progress:
        bound = progress.bound if progress.bound is not None and math.isfinite(progress.bound) else None
        fields["progress"] = {"bound": bound and float(bound), "proved": float(progress.proved)}
    if result.cegar:
        fields["cegar"] = asdict(result.cegar)
    if result.cached:
        fields["cached"] = True
    if result.notes:
        fields["notes"] = result.notes
    return fields


def counterexample_fields(example: Counterexample) -> dict[str, Any]:
    fields = {"inputs": _lists(example.inputs), "outputs": _lists(example.outputs), "replayed": bool(example.replayed)}
    if exact := example.exact:
        fields["exact"] = exact
    if example.margin is not None:
        fields |= {"margin": example.margin, "margin_bound": example.margin_bound}
    if clause := example.clause:
        fields["clause"] = {"text": clause.text, "line": clause.span.line, "values": _lists(clause.values)}
    if example.records:
        fields["records"] = [
            {"text": each.text, "type": each.type, "fields": _finite_fields(each.fields), "changed": each.changed}
            for each in example.records
        ]
    if course := example.trajectory:
        arrays = {"states": course.states, "lower": course.lower, "upper": course.upper}
        fields["trajectory"] = {"text": course.text, "failing_step": course.failing_step, **_lists(arrays)}
    return fields


def diagnostic_fields(diagnostic: Diagnostic) -> dict[str, Any]:
    span = diagnostic.span or Span("")
    place = {"file": span.file or None, "line": span.line or None, "column": span.column or None}
    return {**place, "message": diagnostic.message, "hint": diagnostic.hint}


def _lists(tensors: Mapping[str, Array]) -> dict[str, Any]:
    return {name: _plain(values) for name, values in tensors.items()}


def _plain(values: Array) -> Any:
    names = values.dtype.names
    return _finite_fields(dict(zip(names, values.item(), strict=True))) if names else _finite(values).tolist()


def _finite_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in fields.items()}


def _finite(values: Array) -> Array:
    """JSON has no infinity, so what overflowed or is undefined is null."""
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, np.array(None))
