import math

import pytest

import nesalc as api
from tests.support.commands import nesalc
from tests.support.models import write_dense

PROGRAM = """
network f = "f.onnx"
const top = 2
def twice(t) = 2 * t

property p(x) for r in [1, top]:
  { -1 <= x <= r }
  y <- f(x)
  let gap = x[0] - x[1]
  { y[0] > 100 -> y[0] < 0 }

property free(t: real): { t >= 0 } { t >= 0 }
"""


@pytest.fixture
def program(tmp_path):
    write_dense(tmp_path / "f.onnx", [([[1, -1], [-1, 1]], [0, 0]), ([[1, 1]], [0.5])])  # |x0 - x1| + 1/2
    (path := tmp_path / "p.nesal").write_text(PROGRAM)
    return path


def bound(program, *arguments):
    return nesalc("bound", program, "--jobs", 1, "--format", "json", *arguments)


@pytest.mark.parametrize(
    ("of", "where", "least", "greatest"),
    [
        ("y[0]", "true", 0.5, 3.5),
        ("-twice(gap)", "y[0] <= 1", -1, 1),
        ("x[0]", "x[0] + x[1] == 1/3", -1, 4 / 3),
        ("if gap > 1 then y[0] else -y[0]", "true", -3.5, 3.5),
        ("sqrt(x[0]) * top", "true", 0, 2 * math.sqrt(2)),
        ("norm_inf(x) + f([1, 0])[0]", "x[0] < -0.5 or x[0] > 1.5", 2, 3.5),
        ("r", "true", 2, 2),
    ],
)
def test_each_end_is_bracketed(program, of, where, least, greatest):
    run = bound(program, "--only", "p", "--of", of, "--where", where, "--tolerance", "0.01")
    assert run.status == 0, run.out + run.err
    low, high = (run.json["results"][1][end] for end in ("min", "max"))
    assert low["attained"] - 0.01 <= low["proved"] <= least <= low["attained"] + 1e-12
    assert high["attained"] + 0.01 >= high["proved"] >= greatest >= high["attained"] - 1e-12


def test_the_api_certifies_one_end_and_gives_its_input(program):
    _, extent = api.bound(program, only="p", of="y[0]", end="max", defines={"top": 3}, certify=True, jobs=1)
    x = extent.max.inputs["x"]
    assert extent.min is None and extent.finished and extent.max.certified and extent.instance == {"r": 3}
    assert abs(x[0] - x[1]) + 0.5 == pytest.approx(extent.max.attained) and 4.5 <= extent.max.proved <= 4.501


def test_an_end_that_does_not_exist_is_null(program):
    run = bound(program, "--only", "free", "--of", "t")
    (result,) = run.json["results"]
    assert run.status == 3 and result["min"]["finished"] and result["max"]["proved"] is None
    assert "unbounded" in result["max"]["reason"]
    run = bound(program, "--only", "p", "--of", "y[0]", "--where", "y[0] < 0.25")
    assert run.status == 3 and all(each["empty"] and each["min"]["inputs"] is None for each in run.json["results"])


def test_text_rounds_outward(program):
    run = nesalc("bound", program, "--only", "p", "--of", "x[0] / 3", "-j", 1)
    assert "x[0] / 3 >= -0.333334  proved" in run.out and "x[0] / 3 <= 0.666667  proved" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--of", "1"], "`free`, `p`"),
        (["--only", "q", "--of", "1"], "no property `q`"),
        (["--only", "p", "--of", "1 + gapp"], "--of:1:5"),
        (["--only", "p", "--of", "x"], "shape [2]"),
        (["--only", "p", "--of", "y[0] +"], "--of:1:"),
        (["--only", "p", "--of", "1", "--where", "gap"], "--where:1:1"),
        (["--only", "p", "--of", "1", "--tolerance", "-1"], "at least 0"),
    ],
)
def test_a_faulty_call_is_explained(program, arguments, message):
    run = bound(program, *arguments)
    assert run.status == 2 and message in run.err
