"""Cuts, file formats, and files that are not usable models."""

import gzip
import io
import pickle
import random
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from nesalc import limits
from nesalc.diagnostics import InputError
from nesalc.networks import load_network, network_files, tensor_names
from tests.support.commands import ENVIRONMENT, nesalc
from tests.support.models import dense_model, make_model, results_at, write_dense

LAYERS = [([[1, -1], [2, 0.5], [0, 1]], [0, -1, 0.5]), ([[1, 1, -2]], [0.25])]
WHOLE = dense_model(LAYERS).SerializeToString()


def residual():
    nodes = [
        make_node("Relu", ["x"], ["a"]),
        make_node("Neg", ["a"], ["b"]),
        make_node("Tanh", ["b"], ["c"]),
        make_node("Add", ["a", "c"], ["d"]),
        make_node("Atan", ["d"], ["y"], name="wave"),
    ]
    return make_model(nodes, {"x": ["n", 2]}, ["y"]).SerializeToString()


def test_the_parts_of_a_cut_compose_to_the_whole():
    (hidden,) = results_at(load_network(WHOLE, end="hidden_0"), [3, 1])
    assert hidden.tolist() == [2, 5.5, 1.5]
    assert (
        results_at(load_network(WHOLE, start="hidden_0"), hidden) == results_at(load_network(WHOLE), [3, 1]) == [4.75]
    )
    assert tensor_names(WHOLE) == ("input", "linear_0", "hidden_0", "output")


def test_a_cut_may_follow_a_read_of_the_batch_size():
    nodes = [
        make_node("Shape", ["x"], ["size"], end=1),
        make_node("Relu", ["x"], ["h"]),
        make_node("Concat", ["size", "rest"], ["shape"], axis=0),
        make_node("Reshape", ["h", "shape"], ["y"]),
    ]
    model = make_model(nodes, {"x": ["n", 2, 2]}, ["y"], {"rest": [-1]}, opset=15).SerializeToString()
    assert results_at(load_network(model, start="h"), [1, -2, 3, 4])[0].tolist() == [1, -2, 3, 4]


def test_operators_outside_a_cut_do_not_matter():
    assert results_at(load_network(residual(), "a", "d"), [0, 1])[0] == pytest.approx([0, 1 + np.tanh(-1)])


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (None, None, r'Atan is not supported \(node `wave`\).*`to "d"`'),
        ("b", "d", "also needs the earlier tensor `a`"),
        ("d", "a", "does not come after"),
        (None, "dd", "no tensor `dd`.*did you mean `d`"),
    ],
)
def test_faulty_cuts(start, end, message):
    with pytest.raises(InputError, match=message):
        load_network(residual(), start, end)


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_a_sparse_initializer(indices):
    model = make_model([make_node("MatMul", ["x", "w"], ["y"])], {"x": [1, 2]}, ["y"])
    parts = onnx.numpy_helper.from_array(np.float32([2, 3]), "w"), onnx.numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 2]))
    assert results_at(load_network(model.SerializeToString()), [1, 10])[0].tolist() == [30, 2]


def test_a_compressed_network_has_the_limit_of_a_plain_one(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 10)
    for name in ("small.onnx.gz", "large.onnx.gz"):
        (tmp_path / name).write_bytes(gzip.compress(WHOLE))
    assert results_at(load_network(tmp_path / "small.onnx.gz"), [3, 1]) == [4.75]
    monkeypatch.setattr(limits, "NETWORK_BYTES", 10)
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        load_network(tmp_path / "large.onnx.gz")


def test_compressed_files_in_any_letter_case(tmp_path):
    path = tmp_path / "modèle final.ONNX.GZ"
    path.write_bytes(gzip.compress(WHOLE))
    assert results_at(load_network(path), [3, 1]) == [4.75]


def test_a_file_is_loaded_once_until_it_changes(tmp_path):
    path = write_dense(tmp_path / "net.onnx", LAYERS)
    assert load_network(path) is load_network(path)
    write_dense(path, [([[2]], [0])])
    assert results_at(load_network(path), [3]) == [6]


def test_loading_does_not_import_onnx(tmp_path):
    script = "import sys, pathlib, nesalc.vnnlib, nesalc.networks as n; n.load_network(pathlib.Path(sys.argv[1]));"
    command = [sys.executable, "-c", script + "print('onnx' in sys.modules)", write_dense(tmp_path / "n.onnx", LAYERS)]
    assert subprocess.check_output(command, env=ENVIRONMENT, text=True) == "False\n"


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "models" / "net.onnx"
    path.parent.mkdir()
    onnx.save(dense_model(LAYERS), path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def test_external_data(external):
    assert results_at(load_network(external), [3, 1]) == [4.75]
    assert network_files(external) == (external, external.with_name("net.data"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data.unlink(), "is missing"), (lambda data: data.write_text("0"), "truncated")],
)
def test_damaged_external_data(external, damage, message):
    load_network(external)
    damage(external.with_name("net.data"))
    with pytest.raises(InputError, match=f"`net.data` .*{message}"):
        load_network(external)


def test_external_data_stays_in_the_folder_of_its_model(external):
    external.with_name("net.data").rename(external.parents[1] / "n.dat")
    external.write_bytes(external.read_bytes().replace(b"net.data", b"../n.dat"))
    with pytest.raises(InputError, match="outside the model's folder"):
        load_network(external)


def archive(member):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr(member, "")
    return content.getvalue()


def single_node(operator, *operands, **attributes):
    node = make_node(operator, list(operands), ["y"], **attributes)
    return make_model([node], {"x": [1, 2]}, ["y"], {"zero": np.float32(0)}).SerializeToString()


BAD_FILES = {
    "empty": b"",
    "truncated": WHOLE[: len(WHOLE) // 2],
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "torch.onnx.export": archive("model/data.pkl"),
    "skl2onnx": pickle.dumps({}),
    "model.export": b"\x89HDF\r\n\x1a\n",
    "web page": b"<!DOCTYPE html>",
    "add `.gz`": gzip.compress(WHOLE),
    "`weight_0` has NaN": dense_model([([[np.nan]], [0])]).SerializeToString(),
    "`bias_0` has infinite": dense_model([([[1]], [np.inf])]).SerializeToString(),
    "attribute `mode` is not known": single_node("Relu", "x", mode="new"),
    "`2` is not supported as its `transA`": single_node("Gemm", "x", "x", transA=2),
    "opset 29 is newer": make_model([make_node("Relu", ["x"], ["y"])], {"x": [2]}, ["y"], opset=29).SerializeToString(),
    "known from opset 20 on": single_node("Gelu", "x"),
    "divides by zero": single_node("Div", "x", "zero"),
    "nothing computes the tensor `w`": single_node("Add", "x", "w"),
    "depends on itself": single_node("Add", "x", "y"),
    "no fixed length": make_model([make_node("Relu", ["x"], ["y"])], {"x": ["n", "m"]}, ["y"]).SerializeToString(),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_its_cause(tmp_path, cause):
    (path := tmp_path / "net.onnx").write_bytes(BAD_FILES[cause])
    run = nesalc("inspect", path)
    assert run.status == 2
    assert cause in run.err.removeprefix(str(path))


def test_damaged_models_load_or_are_refused():
    generator, refused = random.Random(0), 0
    for _ in range(400):
        content = bytearray(WHOLE)
        content[generator.randrange(len(content))] = generator.randrange(256)
        try:
            load_network(bytes(content))
        except InputError:
            refused += 1
    assert 0 < refused < 400


def test_inspect_lists_where_to_cut(tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(residual())
    run = nesalc("inspect", path, "--format", "json")
    assert (run.status, [(each["name"], each["shape"]) for each in run.json["inputs"]]) == (2, [("x", [2])])
    assert {each["name"]: each["can_start"] for each in run.json["tensors"]} == {
        "a": True,
        "b": False,
        "c": False,
        "d": True,
    }


def test_inspect_as_text(tmp_path):
    run = nesalc("inspect", write_dense(tmp_path / "net.onnx", LAYERS))
    rows = [line.split() for line in run.out.splitlines()]
    assert (run.status, rows[0][1:3]) == (0, ["13", "weights,"])
    assert ['"output"', "[1]", "float32"] in rows
    assert ['"hidden_0"', "[3]", "Relu", "from,", "to"] in rows
