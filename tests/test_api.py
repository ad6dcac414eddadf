import gc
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
