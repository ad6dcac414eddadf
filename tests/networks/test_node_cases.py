"""The `onnx` package's own tests of single nodes: each is imported rightly, or refused."""

import importlib
import pkgutil
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from nesalc.diagnostics import InputError
from nesalc.networks import load_network
from nesalc.networks.operators import DOMAINS, OPERATORS, quantised
from tests.support.models import results_at

pytestmark = pytest.mark.skipif(
    onnx.defs.onnx_opset_version() < DOMAINS[""], reason="older releases of onnx have faulty cases"
)

# The package makes its cases as their modules are imported, so only those of our operators are.
MODULES = {each.name.replace("_", ""): each.name for each in pkgutil.iter_modules(node_cases.__path__)}
# A sequence is no input or output of a network.
TESTED = sorted(name for name in OPERATORS if name.lower() in MODULES and "Sequence" not in name)
# Their cases have no input of finite floats.
NEVER_LOADED = {
    "And",
    "Cast",
    "CastLike",
    "Constant",
    "ConstantOfShape",
    "Equal",
    "If",
    "IsNaN",
    "Not",
    "Or",
    "Trilu",
    "Xor",
}
# ONNX Runtime has no kernel for their newest version.
AHEAD = {"QuantizeLinear", "DequantizeLinear"}
# These count in a mean the pixels beyond the padding, which ONNX Runtime and PyTorch do not.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def cases_of(operator):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        importlib.import_module(f"{node_cases.__name__}.{MODULES[operator.lower()]}")
    return [
        each for each in node_cases._NodeTestCases if [node.op_type for node in each.model.graph.node] == [operator]
    ]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def variants(case):
    """The model and its arguments: with every finite float as an input, or else only the first."""
    given = dict(zip((each.name for each in case.model.graph.input), map(as_array, case.data_sets[0][0]), strict=True))
    if not all(isinstance(value, np.ndarray | np.generic) and value.size for value in given.values()):
        return
    floats = [name for name, value in given.items() if value.dtype.kind == "f" and np.isfinite(value).all()]
    floats = [*given][:1] if case.model.graph.node[0].op_type in quantised.OPERATORS else floats
    for varying in dict.fromkeys([tuple(floats), tuple(floats[:1])]):
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for each in model.opset_import:  # The package writes some cases of old operators in an opset yet to come.
            each.version = min(each.version, DOMAINS.get(each.domain, each.version))
            each.version = min(each.version, 23) if case.model.graph.node[0].op_type in AHEAD else each.version
        stored = (
            numpy_helper.from_array(np.asarray(value), name) for name, value in given.items() if name not in varying
        )
        model.graph.initializer.extend(stored)
        yield model.SerializeToString(), [given[name] for name in varying]


def is_loaded(case):
    """Raises if it is loaded wrongly."""
    names = [each.name for each in case.model.graph.output]
    expected = dict(zip(names, map(as_array, case.data_sets[0][1]), strict=True))
    for content, arguments in variants(case):
        try:
            network = load_network(content)
        except InputError:
            continue
        for (name, output), ours in zip(network.outputs.items(), results_at(network, *arguments), strict=True):
            theirs = np.asarray(expected[name])
            assert theirs.shape in (output.shape, (1, *output.shape)), case.name
            tolerance = 1e-2 if np.float16 in (theirs.dtype, arguments[0].dtype) else 1e-4
            defined = np.isfinite(theirs.ravel())
            np.testing.assert_allclose(ours[defined], theirs.ravel()[defined], tolerance, tolerance, err_msg=case.name)
        return True
    return False


@pytest.mark.parametrize("operator", TESTED)
def test_node_cases(operator):
    loaded = sum(is_loaded(case) for case in cases_of(operator) if case.name not in DISPUTED)
    assert bool(loaded) == (operator not in NEVER_LOADED)
