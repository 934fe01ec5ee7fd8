"""Measures how other recording conditions move a clip, so that prints can ignore that.

Training clips are trimmed, and often come from one session for each speaker. A recording has
pauses, and its own room. An encoder that normalises each clip is moved even by added silence.
"""

import numpy as np
from numpy.typing import NDArray

from coqui_stt_training.augmentation.distortion import room_response
from coqui_stt_training.features.front_ends import Floats
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.voices.steps import Steps

_FEWEST_STEPS, _MOST_STEPS, _MOST_PAUSE_STEPS = 12, 40, 6
_NOISY_SHARE, _ECHOING_SHARE = 0.7, 0.4
_NOISE_DB, _ECHO_DB, _ECHO_SECONDS = (-60, -15), (-20, -3), (0.1, 0.6)


def shift_of(
    steps: Steps, audio: Floats, front_end: CachedLayers, generator: np.random.Generator
) -> Floats:
    """Encode a part of a clip anew, amid pauses, noise and echo. Return how far its mean moves."""
    size, is_speech = round(steps.seconds * front_end.sample_rate), steps.is_speech
    count = min(len(is_speech), int(generator.integers(_FEWEST_STEPS, _MOST_STEPS)))
    first = np.clip(generator.choice(np.flatnonzero(is_speech)) - count // 2, 0, None)
    part = audio[first * size : (first + count) * size]
    before, after = generator.integers(0, _MOST_PAUSE_STEPS, 2)
    # One more step of silence makes up for the samples that the front end's last window needs.
    sound = np.pad(part, (before * size, (after + 1) * size))
    sound = _in_another_room(sound, part.std(), front_end.sample_rate, generator)
    (moved,) = Steps.encode([sound], front_end)
    speech = np.flatnonzero(is_speech[first : first + count])
    return np.asarray((moved.vectors[before + speech] - steps.vectors[first + speech]).mean(axis=0))


def _in_another_room(
    sound: Floats, level: float, rate: int, generator: np.random.Generator
) -> Floats:
    size, result = 2 * len(sound), sound.astype(np.float64)

    def add(other: NDArray[np.float64], decibels: tuple[int, int]) -> None:
        result[:] += (
            other * level / (other.std() + 1e-12) * 10 ** (generator.uniform(*decibels) / 20)
        )

    if generator.random() < _ECHOING_SHARE:
        room = room_response(len(sound), rate, generator.uniform(*_ECHO_SECONDS), generator)
        response = np.fft.rfft(room, size)
        add(np.fft.irfft(np.fft.rfft(sound, size) * response)[: len(sound)], _ECHO_DB)
    if generator.random() < _NOISY_SHARE:
        colour = (np.fft.rfftfreq(size, 1 / rate) + 50) ** -generator.random()  # White to brown.
        add(
            np.fft.irfft(np.fft.rfft(generator.normal(size=size)) * colour)[: len(sound)], _NOISE_DB
        )
    return result.astype(np.float32)
