"""SpecAugment: hides stretches of time and bands of features."""

import numpy as np

from coqui_stt_training.data.features import Floats

_LONGEST_TIME_MASK_MS = 200
_BAND_MASKS = 2


def masked(
    features: Floats,
    hop_ms: int,
    time_share: float,
    band_share: float,
    generator: np.random.Generator,
) -> Floats:
    """A share is the masks' mean total size. Masks may overlap, so a little less is hidden."""
    if not (time_share or band_share):
        return features
    features = features.copy()
    frames, bands = features.shape
    longest = max(1, _LONGEST_TIME_MASK_MS // hop_ms)
    count = int(time_share * frames / (longest / 2) + generator.random())
    _hide(features, count, min(longest, frames // 3), generator)
    _hide(features.T, _BAND_MASKS, round(2 * band_share * bands / _BAND_MASKS), generator)
    return features


def _hide(rows: Floats, count: int, longest: int, generator: np.random.Generator) -> None:
    for size_draw, place_draw in generator.random((count, 2)).tolist():
        size = int(size_draw * (longest + 1))
        start = int(place_draw * (len(rows) - size + 1))
        rows[start : start + size] = 0
