import os
import shlex
import shutil
import string
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from nesalc.diagnostics import InputError
from nesalc.report.depfile import render_depfile
from tests.support.commands import COMMAND, ENVIRONMENT, ROOT, nesalc
from tests.support.programs import write_program


def make(folder, *arguments):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    command = ["make", f"NESALC={shlex.join(COMMAND)}", *arguments]
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8", errors="replace")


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


def is_stale(tool, folder):
    if tool == "make":
        return {0: False, 1: True}[make(folder, "--question").returncode]
    return b"no work" not in subprocess.run(["ninja", "-n"], cwd=folder, capture_output=True, check=True).stdout


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_a_name_is_read_rightly_or_refused(tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    marks = [*string.punctuation.replace("/", ""), " ", "\t", "\n", "é", "\udce9", ":/"]
    names = [form.format(mark) for mark in marks for form in ("a{}b", "{}c", "d{}")] + ["define", "e(1)", "f (1).onnx"]
    paths = []
    for path in map(Path, names):
        with suppress(InputError):
            render_depfile(Path("ok"), [path])
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).touch()
            paths.append(path)
    assert {"a b", "a#b", "a$b", "a:b", "a%b", "a\udce9b", "f (1).onnx"} <= set(map(str, paths))
    (tmp_path / "ok.d").write_bytes(render_depfile(Path("ok"), paths))
    (tmp_path / "Makefile").write_text("ok:\n\ttouch ok\ninclude ok.d\n")
    (tmp_path / "build.ninja").write_text("rule r\n  command = touch ok\n  depfile = ok.d\nbuild ok: r\n")
    subprocess.run([tool], cwd=tmp_path, capture_output=True, check=True)
    later = (tmp_path / "ok").stat().st_mtime + 9
    for path in paths:
        assert not is_stale(tool, tmp_path), path
        os.utime(tmp_path / path, (later, later))
        assert is_stale(tool, tmp_path), path
        os.utime(tmp_path / path, (1, 1))
    (tmp_path / "a b").unlink()
    assert is_stale(tool, tmp_path)


@pytest.mark.parametrize(("name", "depfile"), [("eps=0.1.nesal", "ok.d"), ("p.nesal", "eps=0.1.ok.d")])
def test_a_name_that_make_takes_for_an_assignment_fails_the_build(tmp_path, name, depfile):
    run = nesalc("check", write_program(tmp_path, name=name), "--depfile", tmp_path / depfile)
    assert (run.status, (tmp_path / depfile).exists()) == (2, False)
    assert "misread the `=`" in run.err


def test_each_hook_takes_programs_and_libraries(tmp_path):
    lines = Path(ROOT, ".pre-commit-hooks.yaml").read_text().splitlines()
    commands = [line.split()[2:] for line in lines if line.strip().startswith("entry: nesalc")]
    library, program = write_program(tmp_path, "const a = 1\n", "library.nesal"), write_program(tmp_path)
    for files in [library], [library, program]:
        assert [nesalc(*command, *files).status for command in commands] == [0, 0, 0]
