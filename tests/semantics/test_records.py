"""Records, whole numbers and typed tables, from the program to the counterexample."""

import pytest
import z3

from tests.support.commands import nesalc
from tests.support.models import write_dense
from tests.support.programs import errors
from tests.support.tabular import APPLICANT, write_pipeline

HEADER = f'import fairness import monotonicity {APPLICANT} network f = "f.onnx"\n'
CLEAN = "age,debt-ratio,owns_home,purpose\n41,0.25,yes,home\n18,1,no,study\n"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pipeline(tmp_path / "f.onnx")


def run(command, text, *flags):
    with open("p.nesal", "w") as file:
        file.write(HEADER + text)
    return nesalc(command, "p.nesal", *flags)


def result_of(text, *flags):
    (result,) = run("check", text, "--format=json", "-j1", *flags).json["results"]
    return result


CASES = [
    ("(a: Applicant): { true } { 0 <= f(a) <= 3.5 }", "holds"),
    ("(a: Applicant): { true } { f(a) < 3.5 }", "violated"),
    ("(a: Applicant): { a.age < 41 } { f(a) <= 2.5 }", "holds"),
    ("(a: Applicant): { a.age <= 41 } { f(a) <= 2.5 }", "violated"),
    ('(a: Applicant): { a.purpose != "study" and not a.owns_home } { f(a) <= 2.25 }', "holds"),
    ("(a: Applicant): { true } { f(a with age = a.age + 1) >= f(a) }", "holds"),
    ("(a: Applicant): { true } { f(a with age = a.age + 1) <= f(a) }", "violated"),
    ('(a: Applicant): { true } { f(a with purpose = "car") <= f(a) }', "holds"),
    ('(a: Applicant, b: Applicant): { raised(a, b, "debt") } { f(b) <= f(a) }', "holds"),
    ('(a: Applicant, b: Applicant): { differ_only_in(a, b, "purpose") } { abs(f(a) - f(b)) <= 1 }', "holds"),
    ('(a: Applicant, b: Applicant): { differ_only_in(a, b, "purpose") } { abs(f(a) - f(b)) < 1 }', "violated"),
    ("(n: int[2]): { 0 <= n <= 9 } { 2 * n[0] + 4 * n[1] != 7 }", "holds"),
    ("(n: int): { 0.5 < n < 2 } { n == 1 }", "holds"),
]


@pytest.mark.parametrize("backend", ["auto", "z3"])
@pytest.mark.parametrize(("text", "verdict"), CASES)
def test_verdicts(text, verdict, backend):
    assert result_of(f"property p{text}", "--backend", backend)["verdict"] == verdict


@pytest.mark.parametrize(("text", "verdict"), CASES)
def test_smtlib_has_whole_numbers_and_trees(text, verdict):
    solver = z3.Solver()
    solver.from_string(run("emit", f"property p{text}", "--target=smtlib").out)
    assert solver.check() == (z3.unsat if verdict == "holds" else z3.sat)


@pytest.mark.parametrize("target", ["marabou", "vnnlib", "vnnlib2"])
def test_other_targets_refuse_a_record(target):
    refusal = run("emit", f"property p{CASES[0][0]}", "--target", target, "-o", "out")
    assert refusal.status == 2 and "`smtlib` takes records" in refusal.err


def test_a_counterexample_is_a_record():
    text = "property p(a: Applicant): { true } { f(a) < 3.5 or a.age > 41 }"
    example = result_of(text)["counterexample"]
    assert example["inputs"] == {"a": {"age": 41, "debt": 0, "owns_home": True, "purpose": "study"}}
    assert example["replayed"]


def test_the_changed_field_is_marked():
    shown = run("check", "property p(a: Applicant): { true } { f(a with age = a.age + 1) <= f(a) }").out
    assert [line.split() for line in shown.splitlines() if "*" in line] == [["age", "40", "41", "*"]]


def test_a_network_with_one_input_gets_the_fields_in_order(tmp_path):
    write_dense(tmp_path / "g.onnx", [([[1, 100, 1000, 2000, 4000, 8000]], [0])])
    text = 'network g = "g.onnx" property p(a: Applicant): '
    text += '{ a.age == 20 and a.debt == 1 and a.owns_home and a.purpose == "home" } { g(a) == 5120 }'
    assert result_of(text)["verdict"] == "holds"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Loans of March\n\nPurpose;AGE;note;Owns_Home;Debt-Ratio\nhome;41;x;TRUE;0,25\nstudy;18;;0;1\n",
        CLEAN.replace(",", "\t"),
    ],
)
def test_everyday_tables_read_alike(table, tmp_path):
    (tmp_path / "t.csv").write_text(table, encoding="utf-8", newline="")
    text = 'data rows: Applicant = "t.csv" property p(t: real): { t == 0 } '
    assert result_of(text + "{ len(rows) == 2 and f(rows[0]) == 2.5 and f(rows[1]) == 1 }")["verdict"] == "holds"


@pytest.mark.parametrize(
    ("change", "line", "words"),
    [
        (("study", "boat"), 3, "boat"),
        (("41", "41.5"), 2, "whole"),
        (("41", "90"), 2, "75"),
        (("0.25", ""), 2, "empty"),
        (("yes", "perhaps"), 2, "perhaps"),
        (("owns_home", "owner"), 1, "owns_home"),
    ],
)
def test_a_bad_cell_is_an_error_at_its_row(change, line, words, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN.replace(*change))
    refusal = run("lint", 'data rows: Applicant = "t.csv" property p(t: real): { true } { f(rows[0]) < t }')
    assert refusal.status == 2 and f"t.csv:{line}" in refusal.err and words in refusal.err


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("a.purpose < 1", "categories have no order"),
        ('a.purpose == "boat"', "boat"),
        ("a.agee > 1", "agee"),
        ("f(a with age = a.debt) > 0", "whole"),
        ("a.owns_home + 1 > 0", "truth value"),
    ],
)
def test_a_misused_field_is_an_error(formula, words, tmp_path):
    (error,) = errors(f"{HEADER} property p(a: Applicant): {{ true }} {{ {formula} }}", tmp_path)
    assert words in f"{error.message} {error.hint}"


def test_the_draft_of_a_record_compiles(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN.replace("debt-ratio", "debt_ratio"))
    draft = nesalc("inspect", "f.onnx", "--record", "t.csv").out
    assert "age: int from 18 to 41" in draft and "owns_home: bool" in draft
    (tmp_path / "q.nesal").write_text(f"{draft} property p(a: Row): {{ true }} {{ model(a) <= 3.25 }}")
    assert nesalc("check", "q.nesal", "-j1").status == 0
