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

FORMAT = 1


def render_json(report: Report) -> str:
    return document(
        results=[_result(each) for each in report.results],
        errors=[diagnostic_fields(each) for each in report.errors],
        warnings=[diagnostic_fields(each) for each in report.warnings],
        **({"unfinished": report.unfinished} if report.unfinished else {}),
    )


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
    }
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
    if clause := example.clause:
        fields["clause"] = {"text": clause.text, "line": clause.span.line, "values": _lists(clause.values)}
    return fields


def diagnostic_fields(diagnostic: Diagnostic) -> dict[str, Any]:
    span = diagnostic.span or Span("")
    place = {"file": span.file or None, "line": span.line or None, "column": span.column or None}
    return {**place, "message": diagnostic.message, "hint": diagnostic.hint}


def _lists(tensors: Mapping[str, Array]) -> dict[str, Any]:
    return {name: _finite(values).tolist() for name, values in tensors.items()}


def _finite(values: Array) -> Array:
    """JSON has no infinity, so what overflowed is null."""
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, np.array(None))
