"""A loop at a counterexample, as plots of each element of its state against its bounds."""

from collections.abc import Iterator

import numpy as np

from nesalc.driver.result import Course
from nesalc.ir.exact import Array

_PLOTS = 8
_WIDTH, _HEIGHT = 220, 120
_LEFT, _TOP = 44, 6  # Room for the labels.


def plots(course: Course) -> Iterator[tuple[str, str]]:
    """Captions and SVG. Of a large state, the elements that leave their bounds come first."""
    states, lower, upper = (each.reshape(len(each), -1) for each in (course.states, course.lower, course.upper))
    stays = ((lower <= states) & (states <= upper)).all(axis=0)
    for element in sorted(np.argsort(stays, kind="stable")[:_PLOTS]):
        index = [int(each) for each in np.unravel_index(element, course.states.shape[1:])]
        columns = states[:, element], lower[:, element], upper[:, element]
        yield f"state{index or ''} at each step", _plot(*columns, course.failing_step)


def _plot(states: Array, lower: Array, upper: Array, failing: int) -> str:
    known = np.concatenate([states, lower, upper]) / 2  # Halved, so that their range is finite too.
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    spacing = (_WIDTH - _LEFT - 8) / max(len(states) - 1, 1)
    xs = _LEFT + 4 + spacing * np.arange(len(states))

    def height(values: Array | float) -> Array:
        return np.asarray(_TOP + (_HEIGHT - 2 * _TOP) * ((high - values / 2) / (high - low or 1)))

    def points(values: Array) -> list[tuple[float, float]]:
        return [(x, y) for x, y in zip(xs, height(values), strict=True) if np.isfinite(y)]

    reach = min(max(spacing / 2, 3), 6)
    limits = "".join(f"M{x - reach:.1f} {y:.1f}h{2 * reach:.1f}" for side in (lower, upper) for x, y in points(side))
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points(states))
    parts = [
        f'<path class="failing" d="M{xs[failing]:.1f} 0v{_HEIGHT}"/>',
        f'<path class="limit" d="{limits}"/><polyline points="{line}"/>',
        *(f'<text x="{_LEFT / 2}" y="{height(2 * end) + 3:.1f}">{2 * end:.3g}</text>' for end in {low, high}),
        *(
            f'<text x="{xs[step]:.1f}" y="{_HEIGHT + 13}">{step}</text>'
            for step in sorted({0, failing, len(states) - 1})
            if step == failing or abs(xs[step] - xs[failing]) > 18
        ),
    ]
    return f'<svg class="course" role="img" viewBox="0 0 {_WIDTH + 8} {_HEIGHT + 16}">{"".join(parts)}</svg>'
