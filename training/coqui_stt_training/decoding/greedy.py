"""The likeliest label of each frame, and carrying its tags past a language model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coqui_stt_training.data.features import Floats
from coqui_stt_training.text.alphabet import Alphabet

TimedTags = list[tuple[int, int]]
"""A frame and a label for each."""


def best_path(winners: NDArray[np.intp], blank: int) -> tuple[list[int], list[int]]:
    """The labels that the winning class of each frame spells, and the first frame of each."""
    frames = np.flatnonzero((np.diff(winners, prepend=-1) != 0) & (winners != blank))
    return winners[frames].tolist(), frames.tolist()


def hide_tags(clip: Floats, alphabet: Alphabet) -> tuple[Floats, TimedTags]:
    """The clip with silence in place of its tags, and of the spaces that they leave over."""
    winners = clip.argmax(axis=1)
    labels, frames = best_path(winners, alphabet.blank)
    hidden, tags, after_word = clip.copy(), [], False
    for label, start, stop in zip(labels, frames, [*frames[1:], len(clip)], strict=False):
        text = alphabet.labels[label]
        if text in alphabet.tags:
            tags.append((start, label))
        elif text != " " or after_word or not tags:
            after_word = text != " "
            continue
        hidden[start:stop][winners[start:stop] == label] = (
            np.arange(clip.shape[1]) == alphabet.blank
        )
    return hidden, tags


def restore_tags(
    labels: list[int], frames: Sequence[int], tags: TimedTags, alphabet: Alphabet
) -> list[int]:
    """Each tag becomes a word of its own, before the first word that starts after it."""
    if not tags:
        return labels
    space = alphabet.encode(" ")
    words = [(frame, [label]) for frame, label in tags]
    in_word = False
    for label, frame in zip(labels, frames, strict=True):
        if label not in space:
            if not in_word:
                words.append((frame, []))
            words[-1][1].append(label)
        in_word = label not in space
    words.sort(key=lambda word: word[0])
    return [label for _, word in words for label in space + word][1:]
