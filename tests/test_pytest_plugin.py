import subprocess
import sys

from tests.support.commands import ENVIRONMENT
from tests.support.programs import FAMILY, write_program


def run_pytest(folder, *flags):
    command = [sys.executable, "-m", "pytest", "-p", "nesalc.pytest_plugin", "-q", *flags]
    environment = ENVIRONMENT | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8").stdout


def test_programs_become_tests_only_on_request(tmp_path):
    write_program(tmp_path)
    write_program(tmp_path, FAMILY, "family.nesal")
    write_program(tmp_path, "const a = 1", "library.nesal")
    write_program(tmp_path, "const a = b", "broken.nesal")
    assert "no tests ran" in run_pytest(tmp_path)
    out = run_pytest(tmp_path, "--nesal", "--continue-on-collection-errors")
    assert "1 failed, 1 passed, 1 error" in out
    assert "family.nesal::bounded" in out and "y[0] <= top" in out and "broken.nesal:1:11" in out
