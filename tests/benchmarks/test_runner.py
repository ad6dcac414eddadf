import sys

import numpy as np
import pytest

from nesalc.bounds.maps import Convolution, Matrix
from nesalc.floats.arrays import Arrays
from nesalc.ir.convolution import Geometry
from tests.benchmarks import peers
from tests.benchmarks.__main__ import main
from tests.benchmarks.rate import counting
from tests.benchmarks.suites import read_suite
from tests.support.models import write_dense
from tests.support.programs import FAMILY, FAMILY_VERDICTS, write_program

QUERY = """(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= Y_0 {limit}))
"""


def write_expected(folder, name, verdicts):
    rows = (f"{name},{index},{verdict},\n" for index, verdict in enumerate(verdicts))
    (folder / "expected.csv").write_text("file,index,verdict,vacuous\n" + "".join(rows))


@pytest.fixture
def root(tmp_path):
    programs, queries = tmp_path / "programs", tmp_path / "queries"
    programs.mkdir()
    queries.mkdir()
    write_expected(programs, write_program(programs, FAMILY).name, ["violated", *FAMILY_VERDICTS[1:]])  # One is wrong.
    write_dense(queries / "f.onnx", [(np.ones((2, 1)), np.zeros(2)), (np.ones((1, 2)), np.zeros(1))])
    for limit in (1, 3):
        (queries / f"{limit}.vnnlib").write_text(QUERY.format(limit=limit))
    (queries / "instances.csv").write_text("f.onnx,1.vnnlib,10\nf.onnx,3.vnnlib,10\n")
    write_expected(queries, "instances.csv", ["violated", "holds"])
    return tmp_path


def measure(root, section, *arguments):
    main([section, str(root), *arguments, "--page", str(root / "page.md")])
    return (root / "page.md").read_text()


def test_a_run_keeps_the_prose_and_other_rows_and_can_be_repeated_from_its_saved_results(root):
    (root / "page.md").write_text("Before.\n<!-- table: suites -->\n<!-- end -->\nAfter.\n")
    measure(root, "suites", "programs", "--save", str(root))
    page = measure(root, "suites", "queries")
    assert page.startswith("Before.\n") and page.endswith("<!-- end -->\nAfter.\n")
    assert "| `programs` | 8 of 9 | 1 |" in page and "| `queries` | 2 of 2 | 0 |" in page
    assert measure(root, "suites", "programs", "--saved", str(root)) == page


@pytest.mark.parametrize(("choice", "verdicts"), [("2", ["violated"]), ("2,", ["holds"]), ("3.*", ["holds"])])
def test_part_of_a_suite_can_be_chosen(root, choice, verdicts):
    assert [row["verdict"] for row in read_suite(root, f"queries:{choice}").expected] == verdicts


def test_the_rate_counts_the_multiplications_of_a_product():
    geometry, tally = Geometry((2, 5, 5), (3, 3, 3), (3, 3), (1, 1), (0, 0), (1, 1), 1), []
    with counting(tally):
        Matrix(np.ones((3, 4))).pull(np.ones((3, 5)))
        Convolution(np.ones((3, 2, 3, 3)), geometry, False, Arrays()).push(np.ones((50, 7)))
    assert tally == [3 * 4 * 5, 27 * 18 * 7]


def test_comparisons_have_a_row_for_each_side(root):
    assert "| `queries` | off | 2 of 2 | 0 |" in measure(root, "differential", "queries")
    page = measure(root, "cegar", "queries", "--backends", "native")
    assert all(f"| `native` | {side} | 2 of 2 | 0 |" in page for side in ("off", "on"))


def test_certificates_are_counted_where_no_counterexample_is_known(root):
    assert "| `queries` | 30 | 1 | 1 of 1 |" in measure(root, "certificates", "queries")


@pytest.mark.skipif(sys.platform != "linux", reason="pinning to a core needs Linux")
def test_a_race_on_a_translated_program_gives_a_table_and_a_plot(root):
    page = measure(root, "peers", "programs", "--tools", "nesalc", "--most", "1")
    assert "| `programs`, 1 spaced | nesalc | 1 of 1 | 0 |" in page
    assert (root / "cactus.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform != "linux", reason="pinning to a core needs Linux")
def test_a_logged_run_of_a_peer_is_not_repeated(root, monkeypatch):
    flags = "queries", "--tools", "vibecheck", "--stretch", "4", "--log", str(root / "runs.csv")
    monkeypatch.setitem(peers.TOOLS, "vibecheck", ["echo", "sat"])
    assert "| `queries` | vibecheck | 1 of 2 | 1 |" in (page := measure(root, "peers", *flags))
    monkeypatch.setitem(peers.TOOLS, "vibecheck", ["echo", "unknown"])
    assert measure(root, "peers", *flags) == page and "Processor seconds" in page
    assert "queries,f.onnx 3.vnnlib,vibecheck,processor,30,holds,violated," in (root / "runs.csv").read_text()
