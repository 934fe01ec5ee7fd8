"""How far a pooled error rate, or the difference of two, could move on another test set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 10_000
# With fewer clips or speakers than this, the percentile bootstrap is far too sure of itself.
FEWEST_UNITS = 10

_RESAMPLES_AT_ONCE = 500


class Estimate(NamedTuple):
    """A pooled rate with its 95% interval, and the two-sided p-value of its being 0."""

    rate: float
    low: float
    high: float
    p_value: float
    units: int


def estimate(counts: Sequence[tuple[int, int]], groups: Sequence[str] | None = None) -> Estimate:
    """`counts` has each clip's errors and length. For a paired test, errors are differences.

    With `groups`, such as each clip's speaker, whole groups are drawn in place of clips.
    """
    if groups is not None:
        import pandas as pd

        counts = pd.DataFrame(counts).groupby(np.array(groups, object)).sum().to_numpy().tolist()
    # Clips with equal counts are interchangeable, so the cost hardly grows with the set,
    # and the result does not hang on its order.
    kinds, shares = np.unique(np.array(counts, np.int64), axis=0, return_counts=True)
    generator = np.random.default_rng(0)
    sums = np.concatenate(
        [
            generator.multinomial(len(counts), shares / len(counts), _RESAMPLES_AT_ONCE) @ kinds
            for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE)
        ]
    )
    rates = sums[:, 0] / np.maximum(1, sums[:, 1])
    low, high = np.percentile(rates, [2.5, 97.5]).tolist()
    tail = min(int((rates <= 0).sum()), int((rates >= 0).sum()))
    errors, length = (shares @ kinds).tolist()
    p_value = min(1.0, 2 * (tail + 1) / (RESAMPLES + 1))
    return Estimate(errors / max(1, length), low, high, p_value, len(counts))


def describe_interval(found: Estimate, unit: str = "clips") -> str:
    if found.units < FEWEST_UNITS:
        return f"too few {unit} for an interval"
    return f"95% interval {found.low:.2%} to {found.high:.2%}"
