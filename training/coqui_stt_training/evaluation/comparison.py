"""Reads --test_output_file back, and pairs the clips of two such files."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from coqui_stt_training.base.errors import DataError
from coqui_stt_training.text.lines import read_json
from coqui_stt_training.text.unicode import canonical

_COUNT_KEYS = {"wer": ("word_distance", "word_length"), "cer": ("char_distance", "char_length")}
_LARGEST_COUNT = 10**9


class Clip(NamedTuple):
    name: str
    reference: str
    errors: int
    length: int


def read_clips(path: str, metric: str) -> list[Clip]:
    rows = read_json(path)
    remedy = "Give a file that evaluate wrote with --test_output_file."
    if not isinstance(rows, list) or not rows:
        raise DataError(f"{path} holds no list of results. {remedy}")
    clips = []
    for number, row in enumerate(rows, 1):
        record = row if isinstance(row, dict) else {}
        faults = [key for key in ("wav_filename", "src") if not isinstance(record.get(key), str)]
        faults += [key for key in _COUNT_KEYS[metric] if not _is_count(record.get(key))]
        if faults:
            raise DataError(f'{path}: result {number} has no valid "{faults[0]}". {remedy}')
        counts = (int(record[key]) for key in _COUNT_KEYS[metric])
        clips.append(Clip(record["wav_filename"], record["src"], *counts))
    return clips


def paired(first: list[Clip], second: list[Clip], paths: Sequence[str]) -> list[tuple[Clip, Clip]]:
    """By name, less the folder that all of a file's clips share, since a corpus may have moved."""
    left, right = (_by_short_name(clips) for clips in (first, second))
    if left.keys() != right.keys():
        counts = [Counter(clip.name for clip in clips) for clips in (first, second)]
        if not counts[0].keys() & counts[1].keys():
            counts = [Counter(name for name, _ in keyed) for keyed in (left, right)]
        side = 0 if counts[0] - counts[1] else 1
        extra = counts[side] - counts[1 - side]
        raise DataError(
            f"{paths[1 - side]} lacks {extra.total():,} of the clips in {paths[side]}, such as "
            f"{next(iter(extra))!r}. Test both models on the same rows."
        )
    pairs = [(clip, right[key]) for key, clip in left.items()]
    for one, other in pairs:
        if _folded(one.reference) != _folded(other.reference) or one.length != other.length:
            raise DataError(
                f"{one.name!r} was scored against {one.reference!r} in {paths[0]}, and against "
                f"{other.reference!r} in {paths[1]}, with lengths {one.length} and "
                f"{other.length}. Test both models on the same transcripts."
            )
    return pairs


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= _LARGEST_COUNT and not value % 1


def _short_names(names: Sequence[str]) -> list[str]:
    slashed = [canonical(name).replace("\\", "/") for name in names]
    shared = os.path.commonprefix(slashed).rfind("/") + 1  # noqa: RUF071 - cut at a slash here
    return [name[shared:] for name in slashed]


def _by_short_name(clips: list[Clip]) -> dict[tuple[str, int], Clip]:
    """A clip may have been tested more than once."""
    ordered = sorted(clips, key=lambda clip: _folded(clip.reference))
    seen: Counter[str] = Counter()
    keyed = {}
    for name, clip in zip(_short_names([clip.name for clip in ordered]), ordered, strict=True):
        keyed[name, seen[name]] = clip
        seen[name] += 1
    return keyed


def _folded(text: str) -> list[str]:
    return canonical(text).casefold().split()
