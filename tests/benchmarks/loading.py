"""Time and memory of loading networks and queries, at a usual size and at ten times that.

Run `python -m tests.benchmarks.loading`. Each figure comes from a fresh process, after its imports.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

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


def write_query(path, scale):
    centres = RANDOM.normal(size=3072 * scale).tolist()
    lines = [f"(declare-const X_{index} Real)" for index in range(len(centres))]
    lines += [f"(declare-const Y_{index} Real)" for index in range(10)]
    for index, centre in enumerate(centres):
        lines += [f"(assert (<= X_{index} {centre + 0.03}))", f"(assert (>= X_{index} {centre - 0.03}))"]
    lines += ["(assert (or", *(f"    (and (>= Y_{index} Y_0))" for index in range(1, 10)), "))"]
    path.write_text("\n".join(lines))
    return f"{len(centres):,} inputs"


def measure(path):
    import onnxruntime  # noqa: F401

    from nesalc.networks import load_network
    from nesalc.vnnlib import read_document

    before, started = _peak_mebibytes(), time.perf_counter()
    (read_document if path.suffix == ".vnnlib" else load_network)(path)
    print(f"{1000 * (time.perf_counter() - started):.0f} ms | {_peak_mebibytes() - before:.0f} MiB")


def _peak_mebibytes():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` starts at the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    print("| File | Size | On disk | Time | Added peak memory |\n|---|---|---|---|---|")
    writers = {"dense.onnx": write_dense, "residual.onnx": write_convolutional, "robustness.vnnlib": write_query}
    with tempfile.TemporaryDirectory() as folder:
        for name, write in writers.items():
            for scale in (1, 10):
                size = write(path := Path(folder, name), scale)
                figures = subprocess.check_output([sys.executable, "-m", __spec__.name, path], text=True).strip()
                print(f"| {name} | {size} | {path.stat().st_size / 2**20:.1f} MiB | {figures} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]))
    else:
        main()
