"""A rule file as lemmas for `nesalc check --rules`."""

from pathlib import Path

import numpy as np

from nesalc.networks import load_network
from nesalc.outcome import Backend
from nesalc.passes.lemmas import Cut, Lemma, WithLemmas
from nesalc.rules.rule import Rule
from nesalc.rules.store import read_rules


def with_rules(backend: Backend, rules_path: Path) -> Backend:
    rule_set = read_rules(Path(rules_path))
    model = rule_set.needed_model()
    path = model.checked_path()
    rules = [rule for rule in rule_set.candidates(None, None) if rule.conditions]
    # The last layer comes first: its tail is the cheapest to refute or prove.
    layers = [name for name, layer in reversed(list(rule_set.layers.items())) if layer.hidden and name != model.input]

    def lemma(rule: Rule) -> Lemma:
        name = f"the rule for label {rule_set.labelling.name(rule.label)} on {rule.layer} (support {rule.support})"
        columns = zip(*((c.neuron, c.above, c.threshold) for c in rule.conditions), strict=True)
        return Lemma(name, *map(np.array, columns))

    cuts = [Cut(load_network(path, end=name), [lemma(r) for r in rules if r.layer == name]) for name in layers]
    return WithLemmas(backend, cuts)
