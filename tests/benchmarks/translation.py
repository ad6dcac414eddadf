"""Programs as a network and a VNN-LIB query for each instance, which is all that peers read."""

import sys
from dataclasses import replace

from nesalc.diagnostics import InputError
from nesalc.driver.load import LoadOptions, load_files
from nesalc.emit.target import Job
from nesalc.emit.vnnlib import translate
from tests.benchmarks.suites import Item


def as_vnnlib(suite, folder):
    """Without the instances that the target refuses, which are named on the standard error."""
    if suite.is_vnnlib:
        return suite
    items = []
    for item in suite.items:
        [program] = item.paths
        instances = load_files([program], LoadOptions()).instances
        for row in item.expected:
            stem = f"{program.stem}_{row['index']}"
            try:
                product = translate(Job(instances[int(row["index"])], "vnnlib", ()))
            except InputError as error:
                print(f"{stem} is left out: {error.diagnostics[0].message}", file=sys.stderr)
                continue
            network, query = folder / f"{stem}.onnx", folder / f"{stem}.vnnlib"
            network.write_bytes(product.models[0][1])
            query.write_text(product.query, encoding="utf-8")
            items.append(Item((network, query), (row,)))
    return replace(suite, items=tuple(items))
