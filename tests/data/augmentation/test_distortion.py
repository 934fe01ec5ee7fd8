"""The distortion of cached copies, measured on signals whose answer is known."""

import numpy as np
import pytest

from coqui_stt_training.augmentation import distortion

RATE = 16000
NOISE = np.random.default_rng(0).uniform(-0.25, 0.25, 2 * RATE).astype("f")


def distorted(audio, seed):
    return distortion.distorted(audio, RATE, np.random.default_rng(seed))


def decibels(first, second):
    return 10 * np.log10(np.sum(np.square(first)) / np.sum(np.square(second)))


@pytest.mark.parametrize("length", [0, 1, 2, 399, 2 * RATE])
def test_a_clip_keeps_its_length_and_its_peak_and_silence_stays(length):
    audio = NOISE[:length].copy()
    result = distorted(audio, 1)
    assert result.dtype == np.float32 and len(result) == length
    assert np.abs(result).max(initial=0) == pytest.approx(np.abs(audio).max(initial=0))
    assert np.array_equal(audio, NOISE[:length]) and np.array_equal(result, distorted(audio, 1))
    assert not distorted(0 * audio, 1).any()


def test_the_noise_is_5_to_30_db_below_the_speech(monkeypatch):
    monkeypatch.setattr(distortion, "_SHARE_IN_A_ROOM", 0)
    monkeypatch.setattr(distortion, "_LOST_BANDS", 0)
    ratios = []
    for result in (distorted(NOISE, seed) for seed in range(40)):
        speech = NOISE * (result @ NOISE) / (NOISE @ NOISE)
        ratios.append(decibels(speech, result - speech))
    assert 4.5 < min(ratios) < 8 and 27 < max(ratios) < 30.5


def test_an_echo_follows_a_click_and_never_delays_it(monkeypatch):
    monkeypatch.setattr(distortion, "_SIGNAL_TO_NOISE_DB", (200, 200))
    monkeypatch.setattr(distortion, "_LOST_BANDS", 0)
    click = np.eye(1, RATE, 4000, "f")[0]
    results = [distorted(click, seed) for seed in range(40)]
    assert all(one.argmax() == 4000 and np.abs(one[:4000]).max() < 1e-6 for one in results)
    ratios = np.array([decibels(one[4000], one[4001:]) for one in results])
    in_a_room = ratios[ratios < 60]
    assert 16 < len(in_a_room) < 32 and in_a_room.min() >= 0 and in_a_room.max() < 15.5


def test_lost_bands_take_a_fifth_of_the_mel_scale_on_average(monkeypatch):
    monkeypatch.setattr(distortion, "_SIGNAL_TO_NOISE_DB", (200, 200))
    monkeypatch.setattr(distortion, "_SHARE_IN_A_ROOM", 0)
    hertz = (700 * ((1 + 8000 / 700) ** np.linspace(0, 1, 200) - 1)).astype(int)
    click = np.eye(1, RATE, RATE // 2, "f")[0]
    gains = np.array([np.abs(np.fft.rfft(distorted(click, seed)))[hertz] for seed in range(40)])
    lost = (gains < 0.1).mean(axis=1)
    assert 0.15 < lost.mean() < 0.22 and lost.max() < 0.41
