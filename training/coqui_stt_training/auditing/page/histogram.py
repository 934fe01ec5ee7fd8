"""Histograms as inline SVG."""

import math
from collections.abc import Mapping
from html import escape

import numpy as np
from numpy.typing import NDArray

_WIDTH, _HEIGHT = 360, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 346, 10, 128
_BINS_PER_TICK = 5


def histograms(values_by_name: Mapping[str, NDArray[np.float64]], unit: str) -> str:
    """One chart for each name, all on one axis. Far outliers share the last bar."""
    shown = {name: values for name, values in values_by_name.items() if len(values)}
    if not shown:
        return '<p class="faint">No clip could be measured.</p>'
    everything = np.concatenate(list(shown.values()))
    highest = min(float(everything.max()), 2.5 * float(np.quantile(everything, 0.9)))
    tick = _round_step(highest / 6)
    edges = np.arange((int(highest / tick) + 1) * _BINS_PER_TICK + 1) * tick / _BINS_PER_TICK
    overflows = bool(everything.max() > edges[-1])
    charts = (_chart(name, values, edges, unit, overflows) for name, values in shown.items())
    return f'<div class="charts">{"".join(charts)}</div>'


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10, 20) if step * power >= least)


def _chart(
    name: str, values: NDArray[np.float64], edges: NDArray[np.float64], unit: str, overflows: bool
) -> str:
    counts, _ = np.histogram(values.clip(max=edges[-1]), edges)
    width = (_RIGHT - _LEFT) / len(counts)
    parts = []
    for level, label in ((_TOP, f"{counts.max():,}"), (_BOTTOM, "0")):
        parts.append(f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{level}" y2="{level}"/>')
        parts.append(f'<text x="{_LEFT - 5}" y="{level + 4}" text-anchor="end">{label}</text>')
    for index in map(int, np.flatnonzero(counts)):
        height = max(1.5, (_BOTTOM - _TOP) * counts[index] / counts.max())
        end = "and more" if overflows and index == len(counts) - 1 else f"to {edges[index + 1]:g}"
        parts.append(
            f'<rect x="{_LEFT + index * width:.1f}" y="{_BOTTOM - height:.1f}" '
            f'width="{width - 1:.1f}" height="{height:.1f}">'
            f"<title>{edges[index]:g} {end} {unit}: {counts[index]:,}</title></rect>"
        )
    for index in range(0, len(edges), _BINS_PER_TICK):
        more = "+" if overflows and index == len(counts) else ""
        parts.append(
            f'<text x="{_LEFT + index * width:.1f}" y="{_BOTTOM + 15}" text-anchor="middle">'
            f"{edges[index]:g}{more}</text>"
        )
    caption = escape(
        f"{name}: median {np.median(values):.1f} {unit}, "
        f"from {values.min():.1f} to {values.max():.1f}"
    )
    return (
        f'<figure><figcaption>{caption}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" aria-label="{caption}">{"".join(parts)}</svg></figure>'
    )
