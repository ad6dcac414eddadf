"""The shares of a family's verdicts against one of its variables, as SVG that needs no style sheet."""

import math
from collections.abc import Sequence
from html import escape
from itertools import pairwise

from nesalc.driver.naming import numbers
from nesalc.driver.totals import Total
from nesalc.report.wording import percent

_WIDTH, _HEIGHT = 560, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 536, 34, 244
_CHARACTER = 7  # The width of a label's character.
_MOST_MARKS = 40
_INK = "#6b7484"
# From the bottom up, so that the true share of instances that hold lies in the band of the unknown.
_BANDS = {"proved": "#7cc79a", "vacuous": "#ecc36e", "unknown": "#c3c9d4", "violated": "#ee9c9c"}


def render_plot(totals: Sequence[Total]) -> str | None:
    """None unless the totals are for several values of one number."""
    if len(totals) < 2 or len(totals[0].instance) != 1:
        return None
    (name,) = totals[0].instance
    if not all(isinstance(each.instance[name], int | float) for each in totals):
        return None
    totals = sorted(totals, key=lambda each: each.instance[name])
    values = [each.instance[name] for each in totals]
    logarithmic = _suits_logarithm(values)
    xs = _positions([math.log(each) for each in values] if logarithmic else values)
    label = escape(f"{totals[0].property}: the share of each verdict against {name}")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'font-family="system-ui, sans-serif" font-size="12" fill="{_INK}"><title>{label}</title>',
        *_bands(totals, xs),
        *_axes(values, xs),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, name + " (logarithmic)" * logarithmic),
        *_curve(totals, xs),
    ]
    return "".join(parts) + "</svg>"


def _suits_logarithm(values: list[float]) -> bool:
    """Whether its narrowest gap is much the wider there, as for 0.001, 0.01, 0.1."""
    if values[0] <= 0 or values[-1] < 20 * values[0]:
        return False
    linear, logarithmic = (
        min(b - a for a, b in pairwise(_positions(scale))) for scale in (values, list(map(math.log, values)))
    )
    return logarithmic > 2 * linear


def _positions(values: list[float]) -> list[float]:
    low, high = values[0] / 2, values[-1] / 2  # Halved, lest their difference overflow.
    return [_LEFT + (_RIGHT - _LEFT) * ((each / 2 - low) / (high - low or 1)) for each in values]


def _y(share: float) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * share


def _points(xs: list[float], shares: list[float]) -> list[str]:
    return [f"{x:.1f},{_y(share):.1f}" for x, share in zip(xs, shares, strict=True)]


def _bands(totals: Sequence[Total], xs: list[float]) -> list[str]:
    counts = [(each.proved, each.holds, each.holds + each.unknown, each.count()) for each in totals]
    parts, below, key = [], [0.0] * len(totals), float(_LEFT)
    for level, (word, colour) in enumerate(_BANDS.items()):
        above = [each[level] / each[-1] for each in counts]
        if above != below or word != "vacuous":
            outline = " ".join([*_points(xs, above), *reversed(_points(xs, below))])
            parts.append(f'<polygon points="{outline}" fill="{colour}"/>')
            parts += [f'<circle cx="{key + 6}" cy="14" r="6" fill="{colour}"/>', _text(key + 17, 18, word, "start")]
            key += 36 + _CHARACTER * len(word)
        below = above
    return parts


def _axes(values: list[float], xs: list[float]) -> list[str]:
    parts, free = [], -math.inf
    for quarter in range(5):
        y = _y(quarter / 4)
        parts.append(f'<path d="M{_LEFT},{y}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{25 * quarter}%", "end"))
    for value, x in zip(values, xs, strict=True):
        label = str(value) if isinstance(value, int) else f"{value:.3g}"
        half = _CHARACTER * (len(label) + 1) / 2
        if x - half >= free:
            parts += [f'<path d="M{x:.1f},{_BOTTOM}v4" stroke="{_INK}"/>', _text(x, _BOTTOM + 18, label)]
            free = x + half
    return parts


def _curve(totals: Sequence[Total], xs: list[float]) -> list[str]:
    line = " ".join(_points(xs, [float(each.share()) for each in totals]))
    marks = [
        f'<circle cx="{x:.1f}" cy="{_y(float(each.share())):.1f}" r="3.5" fill="#1b6b3b">'
        f"<title>{escape(numbers(*each.instance.values()))}: {percent(each.share())} proved</title></circle>"
        for x, each in zip(xs, totals, strict=True)
        if len(totals) <= _MOST_MARKS
    ]
    return [f'<polyline points="{line}" fill="none" stroke="#1b6b3b" stroke-width="2"/>', *marks]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
