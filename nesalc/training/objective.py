"""Properties as a loss for the user's own training loop."""

from collections.abc import Sequence

import torch

from nesalc.ir.query import Instance
from nesalc.training.adversary import Adversaries, Adversary, joined, split
from nesalc.training.interpreter import FAR, Trainable
from nesalc.training.maps import Tensor


class Loss:
    """By how much inputs break the properties: zero where they hold with the margin to spare, and else positive."""

    def __init__(
        self, instances: Sequence[Instance], trainable: Trainable, modules: Sequence[Tensor], margin: float
    ) -> None:
        self._instances, self._trainable, self._modules, self._margin = instances, trainable, modules, margin
        self._adversaries: dict[tuple[object, object], tuple[Adversaries, dict[int, Adversary]]] = {}

    def __call__(self, *, samples: int = 32, steps: int = 10, instances: int | None = None) -> Tensor:
        """The mean, at the worst inputs that so many steps of descent find from so many random ones.

        With `instances`, only so many are drawn, at random. It draws from PyTorch's global generator.
        """
        if samples < 1 or steps < 0 or (instances is not None and instances < 1):
            raise ValueError("`samples` and `instances` must be positive, and `steps` at least 0")
        chosen = (
            range(len(self._instances))
            if instances is None
            else torch.randperm(len(self._instances))[:instances].tolist()
        )
        losses = []
        for adversary in map(self._adversary, chosen):
            if adversary.problem is not None:
                points = self._worst(adversary, samples, steps)
                losses.append(self._at(adversary, points).mean())
        return self._attached(torch.stack(losses).sum() / len(chosen) if losses else 0)

    def at(self, /, **inputs: Tensor) -> Tensor:
        """For each row of a batch of the property's inputs, the mean over the instances.

        A row counts only for the instances whose precondition it meets.
        """
        like = self._like()
        given = {name: torch.as_tensor(values).to(like) for name, values in inputs.items()}
        losses = []
        for adversary in map(self._adversary, range(len(self._instances))):
            declared = adversary.query.inputs
            if set(given) != {each.name for each in declared} or not declared:
                names = ", ".join(each.name for each in declared)
                raise TypeError(f"give a batch for each input of the property ({names}), and choose one with `only`")
            for each in declared:
                if not given[each.name].ndim or given[each.name][:1].numel() != each.size:
                    raise ValueError(f"`{each.name}` must have the shape [batch, *{list(each.shape)}]")
            losses.append(self._at(adversary, joined(given, declared)))
        return self._attached(torch.stack(losses).mean(0))

    def worst_inputs(self, instance: int = 0, *, samples: int = 32, steps: int = 10) -> dict[str, Tensor]:
        """The batch that a call would train on, for the instance at this position. Some rows may not count."""
        adversary = self._adversary(instance)
        inputs = adversary.query.inputs
        if adversary.problem is None:
            return {each.name: self._like().new_zeros(0, *each.shape) for each in inputs}
        points = split(self._worst(adversary, samples, steps), inputs)
        return {each.name: columns.T.reshape(-1, *each.shape) for each, columns in points.items()}

    def _parameters(self) -> list[Tensor]:
        return [each for module in self._modules for each in module.parameters() if each.is_floating_point()]

    def _like(self) -> Tensor:
        """The modules may have moved since the last call."""
        first = next(iter(self._parameters()), torch.zeros(0))
        return torch.zeros(0, dtype=torch.promote_types(first.dtype, torch.float32), device=first.device)

    def _adversary(self, index: int) -> Adversary:
        like = self._like()
        if (key := (like.dtype, like.device)) not in self._adversaries:
            self._adversaries[key] = Adversaries(like, self._trainable), {}
        maker, made = self._adversaries[key]
        if index not in made:
            made[index] = maker.of(self._instances[index].query)
        return made[index]

    def _worst(self, adversary: Adversary, samples: int, steps: int) -> Tensor:
        """In evaluation mode, so that the search leaves no trace in a batch norm's statistics."""
        modes = {part: part.training for module in self._modules for part in module.modules()}
        try:
            for module in self._modules:
                module.eval()
            variables, _ = adversary.search(adversary.starts(samples, None), steps, None, None)
        finally:
            for part, mode in modes.items():
                part.training = mode
        return adversary.points(variables).detach()

    def _at(self, adversary: Adversary, points: Tensor) -> Tensor:
        margins = adversary.failure.margins(points, None)[1]
        # What no module could mend costs 1.
        losses = torch.where(margins > -FAR, torch.relu(self._margin - margins), 1.0)
        return torch.where(adversary.admits(points.detach()), losses, 0.0)

    def _attached(self, value: Tensor) -> Tensor:
        """`backward` then works even where nothing depends on a module."""
        trained = [each for each in self._parameters() if each.requires_grad][:1]
        return value + self._like().sum() + sum(each.flatten()[:0].sum() for each in trained)
