"""Numbers within our limit of digits, and beyond Python's for converting an integer to text."""

import json
import sys

import numpy as np
import pytest

import nesalc as api
from tests.support.commands import nesalc
from tests.support.programs import write_program

HUGE = "const b = " + " * ".join(["1e400"] * 11) + "\n"
DIGITS = "1" + "0" * 4400
POINT = HUGE + "property p(x: real): { x == b } { x < 0 }"


def strict_json(run):
    return json.loads(run.out, parse_constant=pytest.fail)


@pytest.mark.parametrize("backend", ["auto", "z3", "cvc5"])
def test_a_witness_is_found_printed_and_cached(tmp_path, backend):
    flags = "check", write_program(tmp_path, POINT), "--backend", backend, "--cache", tmp_path, "--out", tmp_path
    (result,) = strict_json(nesalc(*flags, "--format", "json"))["results"]
    assert result["counterexample"]["exact"] == {"x": DIGITS}
    assert np.load(tmp_path / "p.p.npz")["x.exact"] == DIGITS
    again = nesalc(*flags)
    assert (again.status, "cached" in again.out, len(again.out) < 1000) == (1, True, True)


def test_a_family_of_them(tmp_path):
    program = write_program(tmp_path, HUGE + "property p(x: real) for c in [b, 2 * b]: { 0 <= x <= 1 } { x < c }")
    assert strict_json(nesalc("check", program, "--format", "json"))["results"][0]["instance"] == {"c": DIGITS}
    assert 'name="p[c = 2e+4400]"' in nesalc("check", program, "--format", "junit").out


def test_the_api_leaves_the_limit_as_it_was():
    before = sys.get_int_max_str_digits()
    assert api.check(source=POINT).results[0].counterexample.exact == {"x": DIGITS}
    (script,) = api.emit_files(source=POINT, target="smtlib").files.values()
    assert DIGITS.encode() in script
    assert sys.get_int_max_str_digits() == before
