import pytest

from tests.support.commands import nesalc
from tests.support.programs import FAMILY, GAP, write_hard_program, write_program


def threshold(program, name, low, high, *flags):
    run = nesalc("threshold", program, "--const", name, "--range", low, high, "--format", "json", *flags)
    return run.status, run.json["results"]


def test_the_least_limit(tmp_path):
    program = write_program(tmp_path)
    status, (found,) = threshold(program, "limit", "-1/2", 3.1, "--tolerance", "1/100")
    assert (status, found["monotone"], found["vacuous"], found["notes"]) == (0, True, False, [])
    assert found["violated_at"] < 1 <= found["holds_at"] <= found["violated_at"] + 0.01
    assert found["counterexample"]["outputs"]["y"][0] > found["violated_at"]
    assert nesalc("check", program, "-D", f"limit={found['violated_at']}").status == 1


def test_a_variable_is_searched_for_each_value_of_the_others(tmp_path):
    _, results = threshold(write_program(tmp_path, FAMILY), "side", 0.01, 1, "--tolerance", 0.05)
    assert [each["instance"] for each in results] == [{"top": 0.3}, {"top": 0.6}, {"top": 2}]
    for each in results[:2]:
        assert each["holds_at"] <= each["instance"]["top"] < each["violated_at"] <= each["holds_at"] + 0.05
    assert (results[2]["holds_at"], results[2]["violated_at"]) == (1, None)


def test_it_says_when_it_is_vacuous_or_not_monotone(tmp_path):
    text = """const c = 0
    property empty(t: real): { 0.4 <= t <= c } { t < 0 }
    property valley(t: real): { 0 <= t <= 0.25 } { t < abs(c - 0.9) }"""
    out = nesalc("threshold", write_program(tmp_path, text), "--const", "c", "--range", 0, 1, "--tolerance", 0.1).out
    empty, valley = out.split("valley")
    assert "vacuously" in empty and "monotone" not in empty
    assert "monotone" in valley and "vacuously" not in valley


def test_the_bracket_so_far(tmp_path):
    program = write_hard_program(tmp_path)
    program.write_text("const top = 0\n" + program.read_text().replace("<= 40", "<= top"))
    status, (found,) = threshold(program, "top", -1000, 40, "--only", "hard", "--timeout", 2)
    assert (status, found["finished"], found["holds_at"]) == (3, False, None)
    assert found["violated_at"] >= -1000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--const limt --range 0 1", "did you mean `limit`"),
        ("--const f --range 0 1", "`f`"),
        ("--const limit --range 1 0", "empty"),
        ("--const limit --range 0 1e999999999", "invalid number"),
        ("--const limit --range 0 inf", "invalid number"),
        ("--const limit --range 0 1 --tolerance 0", "too small"),
        ("--const limit --range 0 1 --only nothing", "no property"),
    ],
)
def test_mistakes(tmp_path, flags, message):
    run = nesalc("threshold", write_program(tmp_path, GAP), *flags.split())
    assert run.status == 2
    assert message in run.err
