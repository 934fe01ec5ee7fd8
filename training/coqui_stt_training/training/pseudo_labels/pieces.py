"""Cuts a teacher's label at its pauses: from scratch, CTC learns far sooner on short clips."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

LONGEST_SECONDS, _SHORTEST_SECONDS = 4.0, 1.0
# A word's last label may come well before its end, but its first comes soon after its start.
_LEAD_SECONDS = 0.15


def short_pieces(
    words: NDArray[np.float64], seconds: float
) -> Iterator[tuple[slice, float, float]]:
    """From the times of each word's first and last label: runs of words, with their times."""
    lasts, firsts = words[:-1, 1], words[1:, 0]
    cuts = np.concatenate(
        [[0], np.maximum((lasts + firsts) / 2, firsts - _LEAD_SECONDS), [seconds]]
    )
    pauses, waiting = np.concatenate([[0], firsts - lasts, [0]]), [(0, len(cuts) - 1)]
    while waiting:
        first, stop = waiting.pop()
        start, end = cuts[first], cuts[stop]
        room = np.minimum(cuts[first:stop] - start, end - cuts[first:stop])
        if end - start <= LONGEST_SECONDS or room.max() < _SHORTEST_SECONDS:
            yield slice(first, stop), round(float(start), 3), round(float(end), 3)
        else:
            cut = first + int(np.where(room >= _SHORTEST_SECONDS, pauses[first:stop], -1).argmax())
            waiting += [(cut, stop), (first, cut)]
