"""Finding the layers that correspond in two calls of one architecture."""

from nesalc.audit.curves import DIFFERENCES
from nesalc.audit.model import Model


def twins_of(model: Model) -> list[tuple[int, int]]:
    """Pairs of stages of one size whose nearest nonlinear sources are alike, down to the variables."""
    kinds: dict[object, int] = {}
    architecture: list[frozenset[int]] = []
    firsts: dict[int, int] = {}
    needed = {stage.larger_of[0] for stage in model.stages if stage.larger_of}
    pairs = []
    for place, stage in enumerate(model.stages):
        below = frozenset[int]().union(*(architecture[source] for source, _ in stage.links))
        if stage.operator is None:
            architecture.append(below)
            continue
        kind = kinds.setdefault((stage.op, stage.size, below), len(kinds))
        architecture.append(frozenset([kind]))
        if stage.op in DIFFERENCES and firsts.setdefault(kind, place) != place and place not in needed:
            pairs.append((firsts[kind], place))
    return pairs
