import itertools

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from coqui_stt_training.audio import vad
from coqui_stt_training.audio.long_audio import AudioStream
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.config.flags import build_config
from coqui_stt_training.config.recording_flags import RecordingFlags
from coqui_stt_training.manifests.clip_audio import read_audio_file
from tests.support import DEMO, with_peak_memory, write_wav

CLIP = DEMO / "clips" / "dev-000.opus"


def split(blocks, rate=16000, **flags):
    return vad.split_at_pauses(blocks, rate, build_config(RecordingFlags, flags))


class AnySound:
    def __init__(self, mode):
        pass

    def is_speech(self, content, rate):
        return any(content)


def frames_of_sound(runs):
    """Lengths in frames of silence and sound in turn. The sound is noise that grows."""
    voiced = np.repeat(np.arange(len(runs)) % 2, runs)
    levels = np.repeat(voiced * np.linspace(0.1, 0.9, len(voiced)), 480)
    return (levels * np.random.default_rng(0).uniform(-1, 1, len(levels))).astype(np.float32)


@pytest.mark.parametrize(
    ("padding", "expected"), [(0, [(16, 46), (51, 81)]), (180, [(10, 87)])], ids=["coqui", "padded"]
)
def test_six_of_ten_frames_open_and_close_a_segment(monkeypatch, padding, expected):
    monkeypatch.setattr("webrtcvad.Vad", AnySound)
    found = split([frames_of_sound([20, 20, 15, 20, 30, 5, 30])], vad_padding_ms=padding)
    assert [(round(one.start / 0.03), round(one.end / 0.03)) for one in found] == expected


@given(st.lists(st.integers(1, 60), min_size=2, max_size=8), st.sampled_from([0, 90, 2000]))
def test_segments_are_ordered_bounded_and_lose_no_speech(runs, padding):
    audio = frames_of_sound(runs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("webrtcvad.Vad", AnySound)
        found = list(split(np.array_split(audio, 7), vad_padding_ms=padding, max_segment_ms=1000))
    assert all(left.end <= right.start for left, right in itertools.pairwise(found))
    covered = np.zeros(len(audio), bool)
    for start, end, content in found:
        assert 0 < len(content) <= 16000
        np.testing.assert_array_equal(content, audio[round(start * 16000) : round(end * 16000)])
        covered[round(start * 16000) : round(end * 16000)] = True
    for first, stop in np.cumsum(runs)[: len(runs) // 2 * 2].reshape(-1, 2):
        assert stop - first < 12 or covered[480 * first : 480 * stop].all()


@pytest.mark.parametrize("rate", [8000, 22050])
def test_speech_is_found_at_any_rate(rate):
    speech = read_audio_file(CLIP, rate)
    found = list(split([np.zeros(3 * rate, np.float32), speech, np.zeros(rate, np.float32)], rate))
    assert 2.5 < found[0].start < 3.3
    assert found[-1].end == pytest.approx(3 + len(speech) / rate, abs=0.7)


def test_memory_does_not_grow_with_the_recording():
    block = np.concatenate([read_audio_file(CLIP, 16000), np.zeros(32000, np.float32)])
    count, peak = with_peak_memory(lambda: sum(1 for _ in split(itertools.repeat(block, 60))))
    assert count >= 60
    assert peak < 12 * block.nbytes


def test_a_stream_is_the_whole_file_resampled(tmp_path):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, (600_000, 2))
    stream = AudioStream(write_wav(tmp_path / "a.wav", audio, 44100), 16000)
    expected = soxr.resample(audio.mean(axis=1), 44100, 16000)
    np.testing.assert_allclose(np.concatenate(list(stream)), expected, atol=1e-4)
    assert stream.seconds_read == stream.claimed_seconds == 600_000 / 44100


def test_an_empty_recording_is_named(tmp_path):
    with pytest.raises(DataError, match=r"a\.wav: the file holds no audio"):
        list(AudioStream(write_wav(tmp_path / "a.wav", []), 16000))


def three_sentences(gains_db, noise_db=-65):
    """Return a recording with 3 s of noise around each sentence, and the sentences' spans."""
    speech, generator = read_audio_file(CLIP, 16000), np.random.default_rng(0)
    loud = np.flatnonzero(abs(speech) > 0.05 * abs(speech).max())
    part = np.pad(speech, 48000)
    parts = [
        (part + generator.normal(0, 10 ** (noise_db / 20), len(part))) * 10 ** (gain / 20)
        for gain in gains_db
    ]
    spans = [(n * len(part) + 48000 + loud[[0, -1]]) / 16000 for n in range(3)]
    return np.concatenate(parts).astype(np.float32), spans


def times(audio):
    return [(one.start, one.end) for one in split([audio])]


@pytest.mark.parametrize("gain", [-20, -30, -50])
def test_the_segments_do_not_depend_on_the_level(gain):
    expected = times(three_sentences([0] * 3)[0])
    assert len(expected) == 3
    assert times(three_sentences([gain] * 3)[0]) == expected


@pytest.mark.parametrize("gains", [(0, -30, -30), (-30, 0, -40)])
def test_no_sentence_is_lost_where_the_level_changes(gains):
    audio, spans = three_sentences(gains)
    found = times(audio)
    assert all(any(a <= start and end <= b for a, b in found) for start, end in spans)


def test_speech_in_heavy_noise_is_found():
    speech_db = 20 * np.log10(read_audio_file(CLIP, 16000).std())
    audio, spans = three_sentences([-20] * 3, noise_db=speech_db - 3)
    found = times(audio)
    assert all(any(a <= start and end <= b for a, b in found) for start, end in spans)


def test_hum_and_a_constant_offset_hide_no_speech():
    audio, spans = three_sentences([-30] * 3)
    hum = 0.01 * np.sin(2 * np.pi * 50 * np.arange(len(audio)) / 16000)
    found = times((audio + hum + 0.1).astype(np.float32))
    assert all(any(a <= start and end <= b for a, b in found) for start, end in spans)


@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_steady_noise_is_no_speech_at_any_level(level):
    assert times(np.random.default_rng(0).normal(0, level, 160_000).astype(np.float32)) == []
