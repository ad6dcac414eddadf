"""Every target against a snapshot. Set UPDATE_SNAPSHOTS=1 to write them again, and read the difference."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from nesalc.analysis.interval import intervals
from nesalc.emit import TARGETS, emit
from tests.support.commands import ENVIRONMENT, start
from tests.support.programs import instances_of, write_network

PROGRAM = Path(__file__).with_name("golden") / "shifted.nesal"


def plain_bounds(formula, inputs, box):
    """The snapshots need not change whenever the engine's bounds improve."""
    return intervals([formula], {inputs[0]: (np.asarray(box.lower), np.asarray(box.upper))})


def as_text(name, content):
    if not name.endswith(".onnx"):
        return content.decode()
    nodes = onnx.load_model_from_string(content).graph.node
    return "".join(f"{node.output[0]} = {node.op_type}({', '.join(node.input)})\n" for node in nodes)


@pytest.mark.parametrize("target", TARGETS)
def test_snapshot(tmp_path, monkeypatch, target):
    monkeypatch.setattr("nesalc.lower.solver_query.node_bounds", plain_bounds)
    write_network(tmp_path)
    emitted = emit(instances_of(PROGRAM.read_text(), tmp_path), target)
    text = "".join(f"==> {name}\n{as_text(name, content)}" for name, content in emitted.files.items())
    text += "".join(f"==> warning: {each.message}\n" for each in emitted.warnings)
    snapshot = PROGRAM.with_name(f"{target}.txt")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


def test_another_process_writes_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "PYTHONHASHSEED", "12345")
    write_network(tmp_path)
    (tmp_path / "main.nesal").write_text(PROGRAM.read_text())
    (expected,) = emit(instances_of(PROGRAM.read_text(), tmp_path), "smtlib").files.values()
    assert start("emit", tmp_path / "main.nesal", "--target", "smtlib").communicate()[0] == expected.decode()
