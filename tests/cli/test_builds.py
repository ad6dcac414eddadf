import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, ENVIRONMENT, ROOT, nesalc
from tests.support.programs import GAP, write_gap_network, write_program


def make(folder, *arguments):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    command = ["make", f"NESALC={shlex.join(COMMAND)}", *arguments]
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8")


def test_make_runs_only_what_changed(tmp_path):
    for name in ("make", "networks", "data"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("build"))

    def checked():
        run = make(tmp_path / "make")
        assert run.returncode == 0, run.stderr
        return sorted(line for line in run.stdout.splitlines() if line.endswith(".nesal"))

    assert checked() == ["digits.nesal", "loans.nesal"]
    assert checked() == []
    later = (tmp_path / "make/build/loans.ok").stat().st_mtime + 1
    os.utime(tmp_path / "networks/loans.onnx", (later, later))
    assert checked() == ["loans.nesal"]


def test_make_reads_awkward_names(tmp_path):
    model = tmp_path / "my #1 $model: é.onnx"
    write_gap_network(model)
    program, stamp = write_program(tmp_path, GAP.replace("f.onnx", model.name)), tmp_path / "ok"
    assert nesalc("check", program, "--depfile", tmp_path / "ok.d").status == 0
    (tmp_path / "Makefile").write_text(f"{stamp}:\n\ttouch $@\ninclude ok.d\n")
    stamp.touch()
    assert make(tmp_path, "--question").returncode == 0
    os.utime(model, (stamp.stat().st_mtime + 1,) * 2)
    assert make(tmp_path, "--question").returncode == 1


def test_each_hook_takes_a_list_of_files(tmp_path):
    lines = Path(ROOT, ".pre-commit-hooks.yaml").read_text().splitlines()
    commands = [line.split()[2:] for line in lines if line.strip().startswith("entry: nesalc")]
    files = [write_program(tmp_path, name=name) for name in ("a.nesal", "b.nesal")]
    assert [nesalc(*command, *files).status for command in commands] == [0, 0, 0]
