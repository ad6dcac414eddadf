import re

import pytest

from nesalc.version import VERSION
from tests.support.commands import nesalc
from tests.support.programs import FAMILY, FAMILY_VERDICTS, GAP, write_hard_program, write_network, write_program

QUERY = """(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)
(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= X_1 0)) (assert (<= X_1 1))
(assert (>= Y_0 {}))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_program(tmp_path)
    return tmp_path


def timeless(text):
    return re.sub(r"[\d.]+ s\b", "T", text)


def test_the_verifier_names_itself():
    assert (nesalc("--name").out, nesalc("--version").out) == ("nesalc\n", VERSION + "\n")


def test_a_proof():
    run = nesalc("check", "p.nesal")
    assert (run.status, run.err) == (0, "")
    assert timeless(run.out) == "p.nesal\n  ✓ small  holds  T\n\n1 holds in T\n"


def test_the_route_is_shown_on_request():
    lines = nesalc("check", "p.nesal", "-v").err.splitlines()
    assert all(line.startswith("p.nesal: small: ") for line in lines)
    assert any("holds by" in line for line in lines)


def test_a_violation_shows_its_clause(folder):
    write_program(folder, GAP.replace("0 <= x <= 1", "x == [1, 0.25]"))
    run = nesalc("check", "p.nesal", "-D", "limit=0.5")
    assert run.status == 1
    lines = [line.strip() for line in run.out.splitlines()]
    assert lines[2:4] == ["false on line 7: y[0] <= limit", "y[0] = 0.75"]
    assert "x = [1, 0.25]" in lines


def test_a_family_is_a_grid(folder):
    out = nesalc("check", write_program(folder, FAMILY)).out
    assert "9 instances: 6 hold, 3 violated" in out
    grid = ["side \\ top  0.3  0.6  2", "0.25          ✓    ✓  ✓", "0.5           ✗    ✓  ✓", "1             ✗    ✗  ✓"]
    assert [line.strip() for line in out.splitlines()[2:6]] == grid
    assert out.count("counterexample") == 1


def test_a_long_family_is_a_summary(folder):
    program = write_program(folder, "property p(t: real) for n in range(200): { 0 <= t <= 49.5 } { t < n }")
    lines = [line.strip() for line in nesalc("check", program).out.splitlines()]
    assert lines[2:4] == ["✗ n = 0..49", "for n = 0:"]
    assert len(lines) < 15


def test_json(folder):
    run = nesalc("check", write_program(folder, FAMILY), "--format", "json")
    assert (run.status, run.verdicts, run.json["version"]) == (1, FAMILY_VERDICTS, 1)
    proof, violation = run.json["results"][2:4]
    assert proof["instance"] == {"side": 0.25, "top": 2}
    assert (proof["vacuous"], proof["reason"], proof["counterexample"]) == (False, None, None)
    example = violation["counterexample"]
    first, second = example["inputs"]["x"]
    assert example["outputs"]["y"] == pytest.approx([abs(first - second)])
    assert example["replayed"] and "exact" not in example and violation["vacuous"] is None


def test_an_unknown_has_its_reason(folder):
    run = nesalc("check", write_hard_program(folder), "--timeout", "1", "--format", "json")
    assert (run.status, run.verdicts) == (3, ["holds", "unknown"])
    assert "time limit" in run.json["results"][1]["reason"]
    assert run.json["results"][1]["advice"]


def test_a_family_warns_once_of_vacuity(folder):
    program = write_program(folder, "property p(t: real) for n in range(5): { 1 < t < 0 } { t > n }")
    run = nesalc("check", program)
    assert (run.status, run.err.count("holds vacuously")) == (0, 1)
    assert nesalc("check", program, "--deny-warnings").status == 1


def test_a_bad_file_loses_no_other_result(folder):
    write_program(folder, GAP.replace("<= limit", "<= limt"), "bad.nesal")
    run = nesalc("check", "bad.nesal", "absent.nesal", "p.nesal", "--format", "json")
    assert (run.status, run.verdicts) == (2, ["holds"])
    places = [(error["file"], error["line"], error["column"]) for error in run.json["errors"]]
    assert places == [("bad.nesal", 7, 28), ("absent.nesal", None, None)]
    assert "bad.nesal:7:28" in run.err


def test_queries_and_rows(folder):
    (folder / "sat.vnnlib").write_text(QUERY.format(0.5))
    (folder / "unsat.vnnlib").write_text(QUERY.format(3))
    (folder / "instances.csv").write_text("f.onnx,sat.vnnlib,9\nf.onnx,absent.vnnlib,9\nf.onnx,unsat.vnnlib,9\n")
    assert nesalc("check", "unsat.vnnlib", "--network", "f.onnx").status == 0
    run = nesalc("check", "instances.csv", "--format", "json")
    assert (run.status, run.verdicts, len(run.json["errors"])) == (2, ["violated", "holds"], 1)
    assert nesalc("lint", "instances.csv").status == 2


def test_names_are_judged_over_all_files(folder):
    write_program(folder, FAMILY, "q.nesal")
    run = nesalc("check", "q.nesal", "-D", "limit=0.5", "p.nesal", "--only", "small", "--format", "json")
    assert run.verdicts == ["violated"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check p.nesal -D limt=3", "did you mean `limit`"),
        ("check p.nesal --only smal", "did you mean `small`"),
        ("check p.nesal -D limit", "expected NAME=VALUE"),
        ("check p.nesal --timeout nan", "positive"),
        ("check p.nesal --jobs 0", "at least 1"),
        ("check p.nesal --device abacus", "abacus"),
        ("check p.nesal --network f.onnx", "is for VNN-LIB"),
        ("check library.nesal", "no property"),
        ("check f.onnx", "expected a .nesal program"),
        ("chekc p.nesal", "did you mean `check`"),
        ("p.nesal", "nesalc check p.nesal"),
    ],
)
def test_mistakes_in_the_call(folder, arguments, message):
    (folder / "library.nesal").write_text("const a = 1")
    run = nesalc(*arguments.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_scores_compared_with_a_class_get_a_note(folder):
    write_network(folder)
    text = 'network f = "net.onnx" property p(x) for c in [0, 1]: { 0 <= x <= 1 } y <- f(x) { y != c or y[0] == 1 }'
    run = nesalc("lint", write_program(folder, text), "--deny-warnings")
    assert (run.status, run.err.count("note:")) == (0, 1)
    assert "`argmax(y) != c`" in run.err


def test_lint_decides_nothing_and_takes_libraries(folder):
    (folder / "library.nesal").write_text("const a = 1")
    run = nesalc("lint", "p.nesal", "library.nesal", "-D", "limit=0")
    assert (run.status, run.out) == (0, "2 files, 1 instance, no errors\n")
