"""Time and memory of loading, compiling and one bound pass, at a usual size and at ten times that.

Run `python -m tests.benchmarks.loading`. Each figure comes from a fresh process, after its imports.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from nesalc.analysis.simplify import violation
from nesalc.bounds.root import Root
from nesalc.driver.load import LoadOptions, load_files
from nesalc.engine.problem import Problem
from nesalc.networks import load_network
from nesalc.outcome import Budget
from nesalc.vnnlib import read_document

RANDOM = np.random.default_rng(0)


def write_dense(path, scale):
    from tests.support.models import write_dense

    width = {1: 256, 10: 960}[scale]
    sizes = [784, *[width] * 6, 10]
    shapes = list(zip(sizes[1:], sizes, strict=False))
    write_dense(path, [(RANDOM.normal(size=shape) / shape[1] ** 0.5, RANDOM.normal(size=shape[0])) for shape in shapes])
    return f"{sum(height * (width + 1) for height, width in shapes):,} weights"


def write_convolutional(path, scale):
    """Residual blocks with batch normalisation on a 32 by 32 image."""
    from onnx.helper import make_node

    from tests.support.models import make_model

    channels, nodes, weights = {1: 32, 10: 102}[scale], [], {}

    def layer(source, name, depth):
        statistics = {f"{name}_{part}": RANDOM.uniform(0.5, 1, channels) for part in ("scale", "bias", "mean", "var")}
        weights.update(statistics, **{f"{name}_w": RANDOM.normal(size=(channels, depth, 3, 3)) / (9 * depth) ** 0.5})
        nodes.append(
            make_node("Conv", [source, f"{name}_w"], [f"{name}_c"], pads=[1] * 4, strides=[1 + (depth == 3)] * 2)
        )
        nodes.append(make_node("BatchNormalization", [f"{name}_c", *statistics], [f"{name}_n"]))
        nodes.append(make_node("Relu", [f"{name}_n"], [name]))
        return name

    current = layer("x", "stem", 3)
    for block in range(4):
        branch = layer(layer(current, f"a{block}", channels), f"b{block}", channels)
        nodes.append(make_node("Add", [current, branch], [current := f"sum{block}"]))
    nodes.append(make_node("GlobalAveragePool", [current], ["y"]))
    singles = {name: values.astype(np.float32) for name, values in weights.items()}
    path.write_bytes(make_model(nodes, {"x": [1, 3, 32, 32]}, ["y"], singles).SerializeToString())
    return f"{sum(values.size for values in weights.values()):,} weights"


def write_forest(path, scale):
    """Full trees of depth 6, on 20 features with 255 thresholds each."""
    from tests.support.tabular import ensemble

    trees, nodes = np.indices((500 * scale, 127)).reshape(2, -1)
    leaf = nodes >= 63
    columns = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_featureids": RANDOM.integers(20, size=len(nodes)),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": RANDOM.integers(1, 256, len(nodes)) / 256,
        "nodes_truenodeids": np.where(leaf, 0, 2 * nodes + 1),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * nodes + 2),
        "target_treeids": trees[leaf],
        "target_nodeids": nodes[leaf],
        "target_ids": 0 * nodes[leaf],
        "target_weights": RANDOM.normal(size=leaf.sum()),
    }
    settings = {name: column.tolist() for name, column in columns.items()}
    path.write_bytes(ensemble("TreeEnsembleRegressor", features=20, n_targets=1, **settings).SerializeToString())
    return f"{500 * scale:,} trees"


def write_query(path, scale):
    centres = RANDOM.normal(size=3072 * scale).tolist()
    lines = [f"(declare-const X_{index} Real)" for index in range(len(centres))]
    lines += [f"(declare-const Y_{index} Real)" for index in range(10)]
    for index, centre in enumerate(centres):
        lines += [f"(assert (<= X_{index} {centre + 0.03}))", f"(assert (>= X_{index} {centre - 0.03}))"]
    lines += ["(assert (or", *(f"    (and (>= Y_{index} Y_0))" for index in range(1, 10)), "))"]
    path.write_text("\n".join(lines))
    return f"{len(centres):,} inputs"


def write_family(path, scale):
    from tests.support.models import write_dense

    count = 1000 * scale
    write_dense(
        path.with_suffix(".onnx"), [(RANDOM.normal(size=(n, m)), np.zeros(n)) for n, m in ((64, 784), (10, 64))]
    )
    np.save(path.with_suffix(".npy"), RANDOM.random((count, 784), np.float32))
    path.write_text(f"""
        network f = "{path.stem}.onnx"
        data images = "{path.stem}.npy"
        property robust(x) for i in range({count}):
          {{ 0 <= x <= 1 and norm_inf(x - images[i]) <= 0.01 }}  y <- f(x)  {{ argmax(y) == 3 }}
    """)
    return f"{count:,} images"


def _bound_pass(path):
    """Intervals for every neuron, and linear bounds for the outputs."""
    program = path.with_suffix(".nesal")
    program.write_text(f'network f = "{path.name}" property p(x): {{ 0.5 <= x <= 0.501 }} y <- f(x) {{ y <= 0 }}')
    query = load_files([program], LoadOptions()).instances[0].query
    problem, endless = Problem.of(query, violation(query)), Budget(np.inf)
    return lambda: Root.of(problem.circuit, problem.box, "cpu", endless, tighten=False).row_bounds(endless)


def measure(step, path):
    import onnxruntime  # noqa: F401

    readers = {".vnnlib": read_document, ".onnx": load_network, ".nesal": lambda _: load_files([path], LoadOptions())}
    work = _bound_pass(path) if step == "bound" else partial(readers[path.suffix], path)
    before, started = _peak_mebibytes(), time.perf_counter()
    with threadpool_limits(1):
        work()
    print(f"{1000 * (time.perf_counter() - started):,.0f} ms | {_peak_mebibytes() - before:.0f} MiB")


def _peak_mebibytes():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` starts at the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    print("| Step | File | Size | Time | Added peak memory |\n|---|---|---|---:|---:|")
    networks = {"dense.onnx": write_dense, "residual.onnx": write_convolutional}
    others = {"forest.onnx": write_forest, "robustness.vnnlib": write_query, "family.nesal": write_family}
    steps = {"load": networks | others, "bound": networks}
    with tempfile.TemporaryDirectory() as folder:
        for step, writers in steps.items():
            for (name, write), scale in product(writers.items(), (1, 10)):
                size = write(path := Path(folder, name), scale)
                figures = subprocess.check_output([sys.executable, "-m", __spec__.name, step, path], text=True)
                print(f"| {step} | `{name}` | {size} | {figures.rstrip()} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1], Path(sys.argv[2]))
    else:
        main()
