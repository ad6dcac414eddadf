"""Tables of instances, as people and competitions write them."""

import gzip
from pathlib import Path

import pytest

from nesalc.analysis.simplify import violation
from nesalc.diagnostics import InputError
from nesalc.vnnlib import read_instances
from tests.support.commands import nesalc

pytestmark = pytest.mark.usefixtures("folder")

CLEAN = "sum.onnx,unsat.vnnlib,116\ndouble.onnx,sat.vnnlib,2.5\n"


def load(text):
    Path("instances.csv").write_bytes(text.encode())
    return [row.load()[0] for row in read_instances(Path("instances.csv"))]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Benchmarks, second round\n\nonnx,vnnlib,timeout\n" + CLEAN,
        "# not yet: a.onnx,b.vnnlib,1\n" + CLEAN.replace("\n", ",,\n,,\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("2.5", "2,5"),
        '"./sum.onnx",".\\unsat.vnnlib","116.0"\ndouble.onnx,sat.vnnlib.gz,"2,5"\n',
        "Query,Network,Seconds\nunsat.vnnlib,sum.onnx,116\nsat.vnnlib,double.onnx,2.5\n",
    ],
)
def test_everyday_tables_read_as_the_clean_one(text):
    instances = load(text)
    assert [(each.property, each.time_limit) for each in instances] == [("sum/unsat", 116), ("double/sat", 2.5)]
    assert [violation(each.query) for each in instances] == [violation(each.query) for each in load(CLEAN)]


def test_compressed_files_stand_in_for_missing_ones():
    expected = load(CLEAN)[0]
    for path in Path("sum.onnx"), Path("unsat.vnnlib"):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    found = load(CLEAN)[0]
    assert (found.property, violation(found.query)) == (expected.property, violation(expected.query))
    assert read_instances(Path("instances.csv"))[0].files == [Path("unsat.vnnlib.gz"), Path("sum.onnx.gz")]


def test_rows_share_networks_and_queries():
    first, second, third = load("sum.onnx,sat.vnnlib\nsum.onnx,unsat.vnnlib\ndouble.onnx,sat.vnnlib")
    assert first.query.calls[0] is second.query.calls[0]
    assert first.query.precondition is third.query.precondition


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("network,query,seconds\n", "lists no instance"),
        ("sum.onnx\n" + CLEAN, ":1:1: the cell in column 2 is empty"),
        (CLEAN + "sum.onnx,sat.vnnlib,", ":3:1: the cell in column 3 is empty"),
        (CLEAN + "sum.onnx,sat.vnnlib,2,5", ":3:1: expected 3 cells"),
        ("sum.onnx;sat.vnnlib;1.200", "ambiguous"),
        ("missing.onnx,missing.vnlib,1\n" + CLEAN, ":1:1: missing.vnlib: no such file"),
        (CLEAN + ",sat.vnnlib,1", ":3:1: the cell in column 1 is empty"),
        (CLEAN + "sum.onnx,sat.vnnlib,soon", ":3:1: the time limit `soon` in column 3"),
        (CLEAN + "sum.onnx,sat.vnnlib,0", "not a positive number"),
        (CLEAN + 'sum.onnx,sat.vnnlib,"1,200"', "ambiguous"),
        (CLEAN + "summ.onnx,sat.vnnlib,1", ":3:1: summ.onnx: no such file.*did you mean `sum.onnx`"),
        ("[print(1)],twins.vnnlib,1", "expected a list"),
        ("\"[('f', 'sum.onnx'), ('g', 'double.onnx')]\",twins.vnnlib,1", "is given another model"),
    ],
)
def test_faults_name_their_row(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_faulty_row_costs_no_other_its_result():
    both = "\"[('f', 'sum.onnx'), ('g', 'sum.onnx')]\",twins.vnnlib,100\n"
    Path("instances.csv").write_text(CLEAN + "sum.onnx,sum.onnx,1\n" + both)
    run = nesalc("check", "instances.csv", "--format", "json", "--jobs", 1, "--timeout", 60)
    assert (run.status, run.verdicts) == (2, ["holds", "violated", "violated"])
    assert [(each["file"], each["line"]) for each in run.json["errors"]] == [("instances.csv", 3)]
