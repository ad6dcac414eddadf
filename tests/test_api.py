import gc
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import nesalc
from nesalc.ir.query import Network
from tests.support.commands import ENVIRONMENT
from tests.support.programs import FAMILY, FAMILY_VERDICTS, GAP, write_gap_network, write_program


def test_a_file(tmp_path):
    report = nesalc.check(write_program(tmp_path, FAMILY))
    assert [result.verdict for result in report.results] == FAMILY_VERDICTS
    assert (report.holds, report.exit_status()) == (False, 1)
    assert not report
    assert nesalc.check(write_program(tmp_path))


def test_everything_in_memory(tmp_path):
    write_program(tmp_path)
    source = 'data corner = "none.npy"\n' + GAP.replace("0 <= x <= 1", "0 <= x <= corner")
    given = {"source": source, "models": {"f": onnx.load(tmp_path / "f.onnx")}, "arrays": {"corner": [0.5, 0.25]}}
    assert nesalc.check(**given, defines={"limit": np.float32(0.75)}).holds
    (result,) = nesalc.check(**given, defines={"limit": "1/3"}).results
    assert result.counterexample.outputs["y"][0] > 1 / 3
    (script,) = nesalc.emit_files(**given, target="smtlib").files.values()
    assert script.rstrip().endswith(b"(check-sat)")


def test_no_model_outlives_its_call(tmp_path):
    write_gap_network(tmp_path / "f.onnx", scale=1.25)
    report = nesalc.check(write_program(tmp_path, FAMILY))
    gc.collect()
    paths = [each.path for each in gc.get_objects() if type(each) is Network]
    assert report.results and str(tmp_path / "f.onnx") not in paths


def test_a_query_takes_its_network_from_a_file_or_from_memory(tmp_path):
    write_program(tmp_path)
    declarations = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0"))
    query = tmp_path / "q.vnnlib"
    query.write_text(f"{declarations} (assert (= X_0 1)) (assert (= X_1 0)) (assert (> Y_0 2))")
    model = tmp_path / "f.onnx"
    on_disk, in_memory = (nesalc.check(query, network=each) for each in (model, model.read_bytes()))
    assert on_disk and in_memory
    files = [{each["sha256"]: each["path"] for each in json.loads(r.to_json())["files"]} for r in (on_disk, in_memory)]
    assert files[0].keys() == files[1].keys() and set(files[1].values()) == {str(query), None}


def test_a_report_gives_rows_and_shows_itself(tmp_path):
    report = nesalc.check(write_program(tmp_path, FAMILY), by="top", at_least=1 / 4, out=tmp_path / "out")
    assert (bool(report), report.exit_status()) == (False, 0)
    assert [row["verdict"] for row in report.rows()] == FAMILY_VERDICTS
    assert list(report.rows()[1].items())[1:4] == [("property", "bounded"), ("side", 0.25), ("top", 0.6)]
    assert [(row["top"], row["share"]) for row in report.total_rows()] == [(0.3, 1 / 3), (0.6, 2 / 3), (2, 1)]
    assert "6 hold, 3 violated" in str(report) and "<h1>6 hold, 3 violated" in report._repr_html_()
    assert (tmp_path / "out/report.html").exists()


def test_a_threshold(tmp_path):
    (bracket,) = nesalc.threshold(write_program(tmp_path), const="limit", range=(0, 3), tolerance="1/10")
    assert 0.9 <= bracket.violated_at < 1 <= bracket.holds_at <= 1.1
    assert bracket.counterexample.outputs["y"][0] > bracket.violated_at


def test_faults_raise(tmp_path):
    with pytest.raises(nesalc.InputError, match="did you mean `limit`"):
        nesalc.check(write_program(tmp_path), defines={"limt": 1})
    with pytest.raises(nesalc.InputError) as raised:
        nesalc.check(source="const a = 1\nconst b = c")
    assert raised.value.diagnostics[0].span.line == 2


def test_every_public_name_exists():
    assert all(getattr(nesalc, name) for name in nesalc.__all__)


def test_importing_is_nearly_free():
    code = "import sys, nesalc.cli, nesalc.pytest_plugin; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT).returncode == 0
