"""The rule file."""

import json
from pathlib import Path

import pytest

from nesalc import Monitor
from tests.support.commands import nesalc
from tests.support.models import write_dense
from tests.support.rule_files import random_layers

SAMPLES = Path(__file__).parent / "samples"


def monitor(*flags):
    return nesalc("rules", "monitor", "rules.json", "--inputs", "set.npz:vx", *flags)


@pytest.mark.parametrize("trees", [False, True])
def test_a_file_of_version_1_opens(trees):
    """Its network doubles its input, which is too far from the truth above 2.5."""
    judgement = Monitor(SAMPLES / "version_1.json", trees=trees).run([[2.4], [2.6]])
    assert judgement.verdicts == ["correct", "incorrect"]


def test_a_moved_model_is_found_with_a_flag_and_a_changed_one_is_refused(analyze, folder):
    analyze("--top")
    Path("net.onnx").rename("moved.onnx")
    assert "no such file" in monitor().err
    assert monitor("--model", "moved.onnx").status == 0
    write_dense(folder / "net.onnx", random_layers(2, [3, 8, 6, 3]))
    assert "SHA-256 differs" in monitor().err


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], 2, "has version 2"),
        (["rules"], None, "not a valid rule file"),
        (["layers"], [], "no layers"),
        (["rules", 0, "layer"], "other", "not among the layers"),
        (["rules", 0, "conditions", 0, "neuron"], 99, "neuron 99"),
        (["rules", 0, "conditions", 0, "threshold"], "1", "finite number"),
        (["layers", 0, "tree", "below", 0], 0, "after their parent"),
        (["layers", 0, "familiar", "neurons", 0], 99, "outside its layer"),
        (["layers", 0, "familiar", "units"], [1], "uneven"),
        (["monitor", "least_lead"], "2", "type int"),
    ],
)
def test_a_damaged_file_is_refused(analyze, place, value, message):
    document = part = analyze("--layer", "hidden_0")
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    Path("rules.json").write_text(json.dumps(document))
    run = monitor()
    assert run.status == 2 and message in run.err


def test_broken_json_is_refused_with_its_place(folder):
    Path("rules.json").write_text('{"version": 1,\n "rules": [')
    assert "rules.json:2:12" in monitor().err
