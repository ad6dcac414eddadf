import hashlib
import json
from xml.etree import ElementTree

import pytest

from tests.support.commands import nesalc
from tests.support.programs import FAMILY, GAP, write_program

# Instance `i` holds while `eps` is below it.
SWEEP = "property p(t: real) for i in range(1, 21), eps in [0.5, 4, 10]: { 0 <= t <= eps } { t < i }"


def test_totals_by_a_variable(tmp_path):
    program = write_program(tmp_path, FAMILY + "property alone(t: real): { 1 < t < 0 } { t < 0 }")
    totals = nesalc("check", program, "--by", "side", "--format", "json").json["totals"]
    assert [[each[name] for name in ("property", "instance", "holds", "violated", "unknown")] for each in totals] == [
        ["bounded", {"side": 0.25}, 3, 0, 0],
        ["bounded", {"side": 0.5}, 2, 1, 0],
        ["bounded", {"side": 1}, 1, 2, 0],
        ["alone", {}, 1, 0, 0],
    ]
    wrong = nesalc("check", program, "--by", "sid")
    assert (wrong.status, wrong.out, "did you mean `side`" in wrong.err) == (2, "", True)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--at-least 2/3", 0),
        ("--at-least 66.7%", 1),
        ("--at-least 0.33 --by side", 0),
        ("--at-least 0.34 --by side", 1),
        ("--at-least 90", 2),
        ("--at-least nan", 2),
    ],
)
def test_the_gate_is_exact(tmp_path, flags, status):
    assert nesalc("check", write_program(tmp_path, FAMILY), *flags.split()).status == status


def test_a_vacuous_proof_does_not_pass_the_gate(tmp_path):
    program = write_program(tmp_path, "property p(t: real) for top in [-1, 1]: { 0 <= t <= top } { t < 2 }")
    flags = ["1"], ["0.5"], ["0.5", "--deny-warnings"], ["0.5", tmp_path / "absent.nesal"]
    assert [nesalc("check", program, "--at-least", *each).status for each in flags] == [1, 0, 1, 2]
    assert ElementTree.fromstring(nesalc("check", program, "--at-least=1", "--format=junit").out).get("failures") == "1"


def test_a_long_family_has_totals_failures_and_a_plot(tmp_path):
    run = nesalc("check", write_program(tmp_path, SWEEP), "--out", tmp_path, "--at-least", "0.75", "--by", "eps")
    lines = [" ".join(line.split()).rstrip("█░ ") for line in run.out.splitlines()]
    assert lines[2:8] == [
        "eps holds violated unknown proved",
        "0.5 20 0 0 100%",
        "4 16 4 0 80%",
        "10 10 10 0 50%",
        "✗ eps = 4: i = 1..4",
        "✗ eps = 10: i = 1..10",
    ]
    assert lines[-1] == "the gate of 75% is failed by p at eps = 10, with 10 of 20 proved (50%)"
    curve = ElementTree.parse(tmp_path / "p.p.svg").find("{*}polyline").get("points")
    full, most, half = (float(point.split(",")[1]) for point in curve.split())
    assert (most - full) / (half - full) == pytest.approx(0.2 / 0.5)


def test_a_report_names_what_it_is_about(tmp_path):
    program = write_program(tmp_path, GAP)
    assert nesalc("check", program, "-D", "limit=4/3", "--out", tmp_path).status == 0
    facts, page = json.loads((tmp_path / "report.json").read_text()), (tmp_path / "report.html").read_text("utf-8")
    digests = {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in (program, tmp_path / "f.onnx")}
    assert {each["path"]: each["sha256"] for each in facts["files"]} == digests
    (about,), (result,) = facts["programs"], facts["results"]
    assert (about["constants"], about["properties"]["small"]) == (
        {"limit": 4 / 3},
        GAP[GAP.index("property") :].strip(),
    )
    assert (result["arithmetic"], result["certified"]) == ("real", False)
    for fact in (*digests, *digests.values(), "= 1.33333333", facts["run"]["nesalc"], "not certified", "y &lt;- f(x)"):
        assert fact in page
