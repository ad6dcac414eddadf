"""The activations of new inputs on the layers of a rule set."""

from collections.abc import Iterator

from nesalc.ir.exact import Array
from nesalc.rules.data import Dataset
from nesalc.rules.ruleset import RuleSet


class Observer:
    """Runs the rules' model. Without one, the data are taken to be the activations of the only layer."""

    def __init__(self, rule_set: RuleSet, layers: list[str], threads: int = 0) -> None:
        self._rule_set = rule_set
        self._model = rule_set.model.open(threads) if rule_set.model else None
        self._tap = self._model.tap([*layers, self._model.output]) if self._model else None

    def batches(self, data: Dataset) -> Iterator[dict[str, Array]]:
        """The input, the layers and the scores by name, each as [input, neuron], for a few inputs at a time."""
        if self._model and self._tap:
            yield from self._tap.batches(self._model.input.shaped(data))
        else:
            yield {name: data.rows(layer.size, "the rules' layer") for name, layer in self._rule_set.layers.items()}
