"""Networks for rule inference, and what a rule file means, computed without nesalc."""

import json
from functools import reduce
from itertools import pairwise
from pathlib import Path

import numpy as np

from tests.support.commands import nesalc


def random_layers(seed, widths):
    """The last biases are shifted so that every class wins somewhere in the unit cube."""
    random = np.random.default_rng(seed)
    layers = [(random.normal(size=(m, n)), random.normal(size=m) / 3) for n, m in pairwise(widths)]
    outputs = run_layers(layers, random.uniform(-1, 1, (200, widths[0])))["output"]
    layers[-1] = layers[-1][0], layers[-1][1] - np.median(outputs, axis=0)
    return [(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers]


def run_layers(layers, inputs):
    """The tensors of `write_dense`, by name."""
    tensors, current = {"input": inputs}, inputs
    for index, (weight, bias) in enumerate(layers[:-1]):
        tensors[f"linear_{index}"] = current @ weight.T + bias
        tensors[f"hidden_{index}"] = current = tensors[f"linear_{index}"].clip(min=0)
    return tensors | {"output": current @ layers[-1][0].T + layers[-1][1]}


def analyzed(*arguments, output="rules.json"):
    run = nesalc("rules", "analyze", *arguments, "--jobs", 1, "-o", output)
    assert run.status == 0, run.err
    return json.loads(Path(output).read_text())


def matching(rule, tensors):
    """A mask over the inputs."""
    layer = tensors[rule["layer"]].astype(np.float64)
    tests = [(layer[:, c["neuron"]] > c["threshold"]) == (c["operator"] == ">") for c in rule["conditions"]]
    return np.all([np.ones(len(layer), bool), *tests], axis=0)


def oracle_rule(rule, layer):
    """The rule as a formula of the oracle, about the vector `layer`."""
    tests = [(c["operator"], ("index", layer, c["neuron"]), ("numbers", c["threshold"])) for c in rule["conditions"]]
    return every(tests)


def every(formulas):
    return reduce(lambda left, right: ("and", left, right), formulas, ("true",))


def steps(layers):
    """The network as the oracle takes it."""
    return [step for layer in layers for step in (("Gemm", *layer), ("Relu",))][:-1]
