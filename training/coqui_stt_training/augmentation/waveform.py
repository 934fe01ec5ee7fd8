"""Effects on the waveform. None changes its input, and silence stays silence."""

import numpy as np

from coqui_stt_training.audio.waveforms import at_rate, fitted
from coqui_stt_training.augmentation.draw import Draw
from coqui_stt_training.features.front_ends import Floats

# Coqui STT's level is the peak in dB plus this, so that a full-scale square wave has 3 dBFS.
_FULL_SCALE_DBFS = 3.0103
_SILENT_PEAK = 1e-16
_COMB_PRIMES = (17, 19, 23, 29, 31)
_SHORTEST_ECHO_SAMPLES = 16
_INAUDIBLE_GAIN = 1e-7


def overlay(audio: Floats, draw: Draw) -> Floats:
    assert draw.recordings
    noise = np.zeros_like(audio)
    for _ in range(draw.integer("layers")):
        noise += draw.recordings.random_stretch(len(audio), draw.rate, draw.generator)
    peak = peak_of(audio)
    noise *= peak / peak_of(noise) * 10 ** (-draw.value("snr") / 20) if noise.any() else 0
    return with_peak(audio + noise, peak) if audio.any() else audio


def rir(audio: Floats, draw: Draw) -> Floats:
    """Convolve with a room's impulse response. Its peak is time 0, so no speech is delayed."""
    assert draw.recordings
    response = draw.recordings.random_recording(draw.rate, draw.generator)
    if not response.any():
        return audio
    direct = int(np.abs(response).argmax())
    response = response[: direct + len(audio)] / peak_of(response)
    size = quick_fft_size(len(audio) + len(response) - 1)
    wet = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(response, size), size)
    return with_peak(wet[direct : direct + len(audio)].astype(np.float32), peak_of(audio))


def reverb(audio: Floats, draw: Draw) -> Floats:
    """Add five comb filters to the sound, each y[n] = x[n] + gain * y[n - delay]."""
    delay_ms, decay = draw.value("delay"), draw.value("decay")
    total = audio.copy()
    for prime in _COMB_PRIMES:
        delay = int(delay_ms * prime / _COMB_PRIMES[0] * draw.rate / 1000)
        delay, gain = max(_SHORTEST_ECHO_SAMPLES, delay), 10 ** (-decay / 20)
        comb = audio.copy()
        # Each pass doubles the number of echoes, so a few passes replace the recursion.
        while delay < len(comb) and gain > _INAUDIBLE_GAIN:
            comb[delay:] += gain * comb[:-delay]
            delay, gain = 2 * delay, gain * gain
        total += comb
    return with_peak(total, peak_of(audio))


def resample(audio: Floats, draw: Draw) -> Floats:
    rate = draw.integer("rate")
    if rate >= draw.rate:
        return audio
    return fitted(at_rate(at_rate(audio, draw.rate, rate), rate, draw.rate), len(audio))


def codec(audio: Floats, draw: Draw) -> Floats:
    from coqui_stt_training.audio.formats import bare_opus

    rate = bare_opus.nearest_opus_rate(draw.rate)
    bitrate = min(draw.integer("bitrate"), bare_opus.HIGHEST_BITRATE)
    given = at_rate(audio, draw.rate, rate)
    if not given.any():
        return audio
    recording = bare_opus.BareOpusRecording(bare_opus.encode_bare_opus(given, rate, bitrate))
    decoded = next(recording.blocks(0, len(given)))
    return fitted(at_rate(decoded, rate, draw.rate), len(audio))


def volume(audio: Floats, draw: Draw) -> Floats:
    return with_peak(audio, 10 ** ((draw.value("dbfs") - _FULL_SCALE_DBFS) / 20))


def speed(audio: Floats, draw: Draw) -> Floats:
    length = draw.long_enough(round(len(audio) / draw.value("factor")), len(audio))
    return at_rate(audio, len(audio), length)


def peak_of(audio: Floats) -> float:
    return max(_SILENT_PEAK, float(audio.max()), -float(audio.min()))


def with_peak(audio: Floats, peak: float) -> Floats:
    scaled: Floats = audio * np.float32(peak / peak_of(audio))
    return scaled.clip(-1, 1, out=scaled)


def quick_fft_size(least: int) -> int:
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))
