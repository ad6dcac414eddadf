"""Small models of tables: trees, and a pipeline whose every result is plain to see."""

import numpy as np
from onnx import TensorProto, helper, parser

APPLICANT = """record Applicant {
  age: int from 18 to 75,
  debt as "debt-ratio": real from 0 to 1,
  owns_home: bool,
  purpose: {"car", "home", "study"},
}
"""


def ensemble(operator, dtype=np.float32, features=2, **settings):
    """From `x` to `y`."""
    outputs = {"label": TensorProto.INT64} if "Classifier" in operator else {}
    outputs["y"] = TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], list(outputs), domain="ai.onnx.ml", **settings)],
        "trees",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [None, features])],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5 if operator == "TreeEnsemble" else 3)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def stump(mode="BRANCH_LEQ", **changes):
    """1 where the first feature passes the test against 0.1, and else 2."""
    nodes = {"treeids": [0, 0, 0], "nodeids": [0, 1, 2], "featureids": [0, 0, 0], "modes": [mode, "LEAF", "LEAF"]}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    nodes |= {} if "nodes_values_as_tensor" in changes else {"values": [0.1, 0.0, 0.0]}
    targets = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [1.0, 2.0]}
    settings = {f"nodes_{name}": v for name, v in nodes.items()} | {f"target_{name}": v for name, v in targets.items()}
    return ensemble("TreeEnsembleRegressor", n_targets=1, **settings | changes)


def parsed(inputs, body):
    header = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>'
    return parser.parse_model(f"{header} network ({inputs}) => (float[N, M] y) {{ {body} }}")


def write_pipeline(path, ignores_unknown=False):
    """Of an `APPLICANT`: (1 up to the age of 40, else 2) - debt + (0.5 for a home) + (0, 0.25 or 1 by purpose)."""
    model = parsed(
        "int64[N, 1] age, float[N, 1] debt_ratio, bool[N, 1] owns_home, string[N, 1] purpose",
        f"""
        years = Cast <to = 1> (age)
        owner = Cast <to = 1> (owns_home)
        hot = ai.onnx.ml.OneHotEncoder <cats_strings = ["car", "home", "study"], zeros = {ignores_unknown:d}> (purpose)
        flat = Flatten (hot)
        step = ai.onnx.ml.TreeEnsembleRegressor <
            n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [40.0, 0.0, 0.0],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
            target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]
        > (years)
        all = Concat <axis = 1> (step, debt_ratio, owner, flat)
        y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, -1.0, 0.5, 0.0, 0.25, 1.0], intercepts = [0.0]> (all)
        """,
    )
    path.write_bytes(model.SerializeToString())
    return path
