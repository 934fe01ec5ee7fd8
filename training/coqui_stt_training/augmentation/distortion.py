"""Makes a clip sound as if it had been recorded in another room, through a worse microphone."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coqui_stt_training.augmentation.waveform import peak_of, quick_fft_size, with_peak
from coqui_stt_training.features.front_ends import Floats

_SHARE_IN_A_ROOM = 0.6
# A room's echo falls by 60 dB within this time, and has this much less energy than the speech.
_ECHO_SECONDS, _ECHO_DB = (0.15, 0.7), (0, 15)
_LOST_BANDS, _WIDEST_LOST_BAND, _LOST_BAND_GAIN = 2, 0.2, 0.003
_SIGNAL_TO_NOISE_DB = (5, 30)
# The noise falls by up to this much towards the highest frequency, along a bumpy curve.
_STEEPEST_NOISE_DB, _NOISE_BUMPS, _NOISE_BUMP_DB = 30, 8, 5


def distorted(audio: Floats, rate: int, generator: np.random.Generator) -> Floats:
    """Add an echo, remove two bands and add noise. The clip keeps its length and its peak.

    The noise fills the lost bands. An encoder that scales each band would otherwise restore them.
    """
    if not audio.any():
        return audio
    echo_samples = rate // 2
    size = quick_fft_size(len(audio) + echo_samples)
    mels = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)
    mels /= mels[-1]

    spectrum = np.fft.rfft(audio, size)
    if generator.random() < _SHARE_IN_A_ROOM:
        response = room_response(echo_samples, rate, generator.uniform(*_ECHO_SECONDS), generator)
        response *= _gain(-generator.uniform(*_ECHO_DB)) / np.linalg.norm(response)
        response[0] = 1
        spectrum *= np.fft.rfft(response, size)
    for width in generator.uniform(0, _WIDEST_LOST_BAND, _LOST_BANDS):
        lowest = generator.uniform(0, 1 - width)
        spectrum[(mels > lowest) & (mels < lowest + width)] *= _LOST_BAND_GAIN
    speech = np.fft.irfft(spectrum, size)[: len(audio)]

    bumps = generator.normal(0, _NOISE_BUMP_DB, _NOISE_BUMPS)
    colour = np.interp(mels, np.linspace(0, 1, _NOISE_BUMPS), bumps)
    colour -= generator.uniform(0, _STEEPEST_NOISE_DB) * mels
    noise = np.fft.irfft(np.fft.rfft(generator.standard_normal(size)) * _gain(colour), size)
    noise *= speech.std() / noise.std() * _gain(-generator.uniform(*_SIGNAL_TO_NOISE_DB))
    return with_peak((speech + noise[: len(audio)]).astype(np.float32), peak_of(audio))


def room_response(
    samples: int, rate: int, seconds: float, generator: np.random.Generator
) -> NDArray[np.float64]:
    """Return the echo of a click in a synthetic room: noise that falls by 60 dB in `seconds`."""
    return generator.standard_normal(samples) * _gain(-60 * np.arange(samples) / rate / seconds)


def _gain(decibels: ArrayLike) -> NDArray[np.float64]:
    return np.power(10.0, np.divide(decibels, 20))
