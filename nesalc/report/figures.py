"""A counterexample in HTML: images as pictures, and short vectors as bars."""

import base64
from html import escape

import numpy as np

from nesalc.driver.result import Counterexample
from nesalc.ir.exact import Array
from nesalc.report.course import plots
from nesalc.report.pictures import pictures

_BARS = 100
_BAR_WIDTH = 17
_BAR_HEIGHT = 120


def render_figures(example: Counterexample) -> str:
    figures = {
        caption: f'<img alt="{escape(caption)}" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'
        for caption, picture in pictures(example)
    }
    figures |= dict(plots(example.trajectory)) if example.trajectory else {}
    for name, values in {**example.inputs, **example.outputs}.items():
        if name not in figures and 1 < values.size <= _BARS and np.isfinite(values).all():
            figures[name] = _bars(values.ravel())
    parts = (f"<figure>{body}<figcaption>{escape(caption)}</figcaption></figure>" for caption, body in figures.items())
    return f'<div class="figures">{"".join(parts)}</div>'


def _bars(values: Array) -> str:
    high, low = max(values.max(), 0), min(values.min(), 0)
    scale = _BAR_HEIGHT / (high - low or 1)
    bars = (
        f'<rect class="{"top" if index == values.argmax() else ""}" x="{index * _BAR_WIDTH + 1}" '
        f'y="{(high - max(value, 0)) * scale:.1f}" width="{_BAR_WIDTH - 2}" height="{max(abs(value) * scale, 1):.1f}">'
        f"<title>[{index}] = {value:.6g}</title></rect>"
        f'<text x="{(index + 0.5) * _BAR_WIDTH}" y="{_BAR_HEIGHT + 13}">{index}</text>'
        for index, value in enumerate(values)
    )
    size = f"{len(values) * _BAR_WIDTH} {_BAR_HEIGHT + 16}"
    return f'<svg class="bars" role="img" viewBox="0 0 {size}">{"".join(bars)}</svg>'
