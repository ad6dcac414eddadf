"""What training asks of one way of failing, and how that follows what the attack finds."""

from dataclasses import dataclass

import torch

from nesalc.training.adversary import Failure
from nesalc.training.interpreter import FAR
from nesalc.training.maps import Tensor

_MARGIN_SHARE = 0.04  # Of the worst violation.
_LEAST_MARGIN, _TIE = 1e-3, 1e-6  # Of the outputs' scale.
_FIRST_WEIGHT, _MOST_WEIGHT = 1.0, 1e4  # Beside the data.
_GROWTH = 1.5
_PATIENCE = 4  # Attacks that find no violation, after which the margin counts as out of reach.
_SAFE = 4  # Margins, beyond which nothing is trained.


@dataclass(eq=False)
class Lesson:
    failure: Failure
    scale: float
    points: Tensor = None  # Those that came closest, the hardest first.
    least: float = FAR  # Their margin.
    margin: float = 0.0  # What is asked of them.
    weight: float = _FIRST_WEIGHT
    shortfall: float = 0.0  # In margins. Half a margin counts as none.
    _near_misses: int = 0

    @property
    def is_pressing(self) -> bool:
        return self.points is not None and self.least < _SAFE * self.margin

    @property
    def is_stuck(self) -> bool:
        return bool(self.shortfall) and self.weight == _MOST_WEIGHT

    def review(self, points: Tensor, margins: Tensor, room: int) -> None:
        """A tie, as where a monotone network gets equal inputs, is one that no weights change."""
        order = margins.argsort()
        sizes = margins[order].abs()
        order = order[(sizes < FAR) & (sizes > _TIE * self.scale)][:room]
        if not len(order):
            self.shortfall = 0.0
            return
        self.points, self.least = points[:, order], float(margins[order[0]])
        self.margin = max(self.margin, -_MARGIN_SHARE * self.least, _LEAST_MARGIN * self.scale)
        is_short = self.least < self.margin / 2
        self._near_misses += is_short and self.least > 0
        is_short &= self.least < 0 or self._near_misses <= _PATIENCE
        self.shortfall = 1 - self.least / self.margin if is_short else 0.0
        self.weight = min(self.weight * (_GROWTH if is_short else 1), _MOST_WEIGHT)

    def ask_for_more(self, room_to_prove: bool) -> None:
        reached = self.least if room_to_prove and self.least < FAR else 0.0
        self.margin, self._near_misses = _GROWTH * max(self.margin, reached), 0

    def loss(self, margins: Tensor, wanted: float) -> Tensor:
        lacking = (torch.relu(wanted - margins) * (margins > -FAR)).mean()
        return self.weight * _MARGIN_SHARE * lacking / self.margin
