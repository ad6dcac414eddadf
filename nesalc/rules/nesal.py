"""Rules as NeSAL source."""

import re
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import RuleSet
from nesalc.rules.store import relative

_WIDTH = 110


def number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def literal(values: Array, indent: str = "  ") -> str:
    """A vector or a matrix, over several lines if it is long."""
    if values.ndim == 2:
        return "[\n" + ",\n".join(indent + literal(row, indent + " ") for row in values) + "\n]"
    return f"\n{indent}".join(textwrap.wrap(f"[{', '.join(map(number, values))}]", _WIDTH, break_on_hyphens=False))


def string(text: str) -> str:
    if re.search(r'["\r\n]', text):
        raise InputError.at(None, f"NeSAL cannot quote {text!r}", "rename it without quotation marks and line breaks")
    return f'"{text}"'


def comment(text: str) -> str:
    return "\n".join(textwrap.wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="# "))


def network(name: str, model: Path, file: Path, end: str, start: str | None = None) -> str:
    """The declaration, in `file`, of a part of the model."""
    source = "" if start is None else f" from {string(start)}"
    return f"network {name} = {string(relative(model, file))}{source} to {string(end)}"


def definition(name: str, rule: Rule, vector: str = "a") -> str:
    """The rule as a function of `a`, whose flat form is `vector`."""
    terms = [f"{vector}[{c.neuron}] {c.operator} {number(c.threshold)}" for c in rule.conditions]
    return f"def {name}(a) =\n  " + ("\n  and ".join(terms) or "true")


def definitions(rule_set: RuleSet, file: Path) -> str:
    """A module to import: for each layer a network that ends there, and for each rule a definition."""
    blocks = [comment("Rules inferred by `nesalc rules analyze`. Each is a guess until it is proved.")]
    for position, (name, layer) in enumerate(rule_set.layers.items()):
        prefix = f"layer_{position}" if len(rule_set.layers) > 1 else "layer"
        model = rule_set.model
        if model and name != model.input:
            blocks.append(network(prefix, model.path, file, end=name))
        vector = "a" if len(layer.shape) == 1 else f"reshape(a, [{np.prod(layer.shape, dtype=int)}])"
        ranks: Counter[int] = Counter()
        for rule in (rule for rule in rule_set.rules if rule.layer == name):
            label = rule_set.labelling.name(rule.label)
            ranks[rule.label] += 1
            summary = f"Label {label} on {name}, support {rule.support}"
            if rule.validation:
                summary += f", validation precision {rule.validation.precision:.1%}"
            identifier = f"{prefix}_label_{label.replace('-', 'minus_')}_rule_{ranks[rule.label]}"
            blocks.append(f"{comment(summary + '.')}\n{definition(identifier, rule, vector)}")
    return "\n\n".join(blocks) + "\n"
