import pytest

from tests.support.commands import nesalc
from tests.support.programs import FAMILY, FAMILY_VERDICTS, write_program


def test_one_instance_goes_to_a_file_or_to_standard_output(tmp_path):
    call = "emit", write_program(tmp_path), "--target", "smtlib", "-D", "limit=1/7"
    printed = nesalc(*call)
    assert printed.status == nesalc(*call, "-o", tmp_path / "new" / "query").status == 0
    assert printed.out == (tmp_path / "new" / "query").read_text()
    assert "(/ 1 7)" in printed.out.replace(".0", "") and printed.out.endswith("(check-sat)\n")


def test_a_family_goes_to_a_folder_in_source_order(tmp_path):
    run = nesalc("emit", write_program(tmp_path, FAMILY), "--target", "marabou", "-o", tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert (run.status, len(names), names[1]) == (0, 9, "1_bounded_side_0.25_top_0.6.ipq")
    assert run.err.count("warning") == 1


@pytest.mark.parametrize("target", ["vnnlib", "vnnlib2"])
def test_check_reads_the_emitted_table(tmp_path, target):
    assert nesalc("emit", write_program(tmp_path, FAMILY), "--target", target, "-o", tmp_path / "a, b").status == 0
    assert len(list(tmp_path.glob("a, b/**/*.onnx"))) == 1
    run = nesalc("check", tmp_path / "a, b" / "instances.csv", "--format", "json", "--jobs", "1")
    assert run.verdicts == FAMILY_VERDICTS


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "vnnlib"], "name a folder with -o"),
        (["--target", "ir", "--only", "smal"], "did you mean `small`"),
        (["--target", "ir", "-D", "limt=1"], "did you mean `limit`"),
        (["--target", "vnnlib", "-o", "p.nesal"], "cannot write"),
    ],
)
def test_faulty_calls(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    run = nesalc("emit", write_program(tmp_path), *flags)
    assert (run.status, run.out) == (2, "") and message in run.err


def test_a_refusal_writes_nothing(tmp_path):
    program = write_program(tmp_path, FAMILY + "property open(x): { true } y <- f(x) { y <= 1 }")
    run = nesalc("emit", program, "--target", "vnnlib", "-o", tmp_path / "out")
    assert run.status == 2 and "p.nesal:7:10" in run.err and not (tmp_path / "out").exists()
