import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import psutil
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from coqui_stt_training.audio.formats.recording import AudioError
from coqui_stt_training.manifests.clip_audio import load_audio, read_audio_file, read_length
from coqui_stt_training.manifests.manifest import read_manifest
from coqui_stt_training.manifests.sample import Sample
from tests.support import needs_posix, with_peak_memory

RATE = 16_000
SECONDS = 4
# The name, and how to write it: with libsndfile or with FFmpeg.
SNDFILE = {
    **{f"wav {s}": ("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")},
    "wav mu-law": ("WAV", "ULAW"),
    "wav extensible": ("WAVEX", "PCM_24"),
    "rf64": ("RF64", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "flac 24": ("FLAC", "PCM_24"),
    "sphere": ("NIST", "PCM_16"),
    "sphere mu-law": ("NIST", "ULAW"),
    "wave64": ("W64", "PCM_16"),
    "aiff": ("AIFF", "PCM_16"),
    "vorbis": ("OGG", "VORBIS"),
    "opus by libsndfile": ("OGG", "OPUS"),
    "mp3 by libsndfile": ("MP3", "MPEG_LAYER_III"),
}
FFMPEG = {
    "mp3": ("mp3", "libmp3lame"),
    "opus": ("ogg", "libopus"),
    "m4a": ("ipod", "aac"),
    "m4a lossless": ("ipod", "alac"),
    "webm": ("webm", "libopus"),
}
FORMATS = [*SNDFILE, *FFMPEG]


def chirp(rate, seconds=SECONDS):
    """No two stretches are alike, so a shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.4 * np.sin(2 * np.pi * (150 * time + 40 * time**2))


def distance(found, expected):
    length = min(len(found), len(expected))
    return np.std(found[:length] - expected[:length]) / np.std(expected)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Stereo files whose mean is the chirp. Each is called .wav, whatever it holds."""
    folder = tmp_path_factory.mktemp("audio")
    paths = {name: folder / f"{name}.wav" for name in FORMATS}
    stereo = np.stack([1.25 * chirp(RATE), 0.75 * chirp(RATE)], axis=1).astype(np.float32)
    for name, (container, subtype) in SNDFILE.items():
        soundfile.write(paths[name], stereo, RATE, subtype, format=container)
    for name, (container, codec) in FFMPEG.items():
        with av.open(paths[name], "w", container) as output:
            stream = output.add_stream(codec, RATE)
            frame = av.AudioFrame.from_ndarray(stereo.reshape(1, -1), "flt", "stereo")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    # FFmpeg 9 writes a delay that is 529 samples short of LAME's 576, which misleads every reader.
    content = bytearray(paths["mp3"].read_bytes())
    at = content.index(b"Info") + 141
    content[at : at + 2] = 576 >> 4, content[at + 1] & 0x0F
    paths["mp3"].write_bytes(content)
    return paths


def wav(data, *, size=None, rate=RATE, channels=1, before=b"", after=b""):
    body = b"WAVE" + before + b"fmt " + struct.pack("<IHHIIHH", 16, 1, channels, rate, 0, 2, 16)
    body += b"data" + struct.pack("<I", len(data) if size is None else size)
    total = len(body + data + after) if size is None else min(len(body) + size, 0xFFFFFFFF)
    return b"RIFF" + struct.pack("<I", total) + body + data + after


def fault_of(path, **segment):
    with pytest.raises(AudioError) as caught:
        load_audio(Sample(str(path), "", **segment), RATE)
    assert str(path) in str(caught.value)
    return caught.value.fault


@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_known_by_content(files, name):
    waveform = read_audio_file(files[name], RATE)
    assert waveform.dtype == np.float32
    assert 0 <= len(waveform) - SECONDS * RATE <= 1024  # AAC pads its last frame
    assert distance(waveform, chirp(RATE)) < 0.1
    frames, rate = read_length(Sample(str(files[name]), ""))
    assert frames / rate == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("offset", [0.25, 2.5])
def test_segment_is_that_part_of_the_whole(files, name, offset):
    whole = read_audio_file(files[name], None)
    sample = Sample(str(files[name]), "", offset=offset, duration=1.0)
    frames, rate = read_length(sample)
    segment = load_audio(sample, None)
    assert len(segment) == frames == rate
    slack = rate // 1000 if name == "webm" else 0  # its timestamps are whole milliseconds
    starts = range(round(offset * rate) - slack, round(offset * rate) + slack + 1)
    assert min(distance(segment, whole[start:]) for start in starts) < 0.05


@pytest.mark.parametrize("name", FORMATS)
def test_cut_off_files_are_noticed(files, name, tmp_path, capfd):
    content = files[name].read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) * 7 // 10])
    assert fault_of(tmp_path / "cut") == "truncated"
    assert capfd.readouterr() == ("", "")


def test_big_endian_wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", chirp(RATE), RATE, endian="BIG")
    assert distance(read_audio_file(tmp_path / "a.wav", RATE), chirp(RATE)) < 0.001
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes()[:9000])
    assert fault_of(tmp_path / "a.wav") == "truncated"


def test_cut_off_mp3_that_states_no_length(files, tmp_path):
    content = files["mp3"].read_bytes().replace(b"Info", bytes(4), 1)
    (tmp_path / "whole").write_bytes(content)
    (tmp_path / "cut").write_bytes(content[:-50])
    assert len(read_audio_file(tmp_path / "whole", RATE)) >= SECONDS * RATE
    assert fault_of(tmp_path / "cut") == "truncated"


@pytest.mark.parametrize("container", ["WAV", "FLAC", "NIST"])
def test_sixteen_bits_are_divided_by_32767(tmp_path, container):
    integers = np.arange(-32768, 32768, dtype=np.int16)
    soundfile.write(tmp_path / "a", integers, RATE, "PCM_16", format=container)
    expected = integers.astype(np.float32) / np.float32(32767)
    np.testing.assert_array_equal(read_audio_file(tmp_path / "a", RATE), expected)


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 96000])
def test_resampling(tmp_path, rate):
    soundfile.write(tmp_path / "a.wav", np.tile(chirp(rate, 1)[:, None], 6), rate)
    waveform = read_audio_file(tmp_path / "a.wav", RATE)
    assert len(waveform) == RATE
    assert distance(waveform[:-100], chirp(RATE, 1)) < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"before": b"LIST\3\0\0\0abc\0"},
        {"before": b"JUNK\3\0\0\0abc"},
        {"before": b"bext" + struct.pack("<I", 9000) + bytes(9000)},
        {"after": b"LIST\4\0\0\0abcd"},
        *({"size": size} for size in (0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)),
    ],
    ids=lambda options: str(options)[:30],
)
def test_extra_chunks_and_headers_written_to_a_pipe(tmp_path, options):
    (tmp_path / "a").write_bytes(wav(struct.pack("<3h", 32767, 0, -32767), **options))
    assert read_audio_file(tmp_path / "a", None).tolist() == [1, 0, -1]


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")
@pytest.mark.parametrize("kind", ["wav", "flac", "sph", "aiff", "au", "ogg"])
def test_what_sox_writes_to_a_pipe(tmp_path, kind):
    raw = np.rint(chirp(RATE) * 32767).astype("<i2").tobytes()
    command = f"sox -t raw -r {RATE} -e signed -b 16 -c 1 - -t {kind} -".split()
    piped = subprocess.run(command, input=raw, capture_output=True, check=True).stdout
    (tmp_path / "a").write_bytes(piped)
    waveform = read_audio_file(tmp_path / "a", RATE)
    assert len(waveform) == SECONDS * RATE
    assert distance(waveform, chirp(RATE)) < 0.1


@pytest.mark.parametrize("name", ["mp3", "flac"])
def test_tags_around_the_audio_are_ignored(files, tmp_path, name):
    before, after = b"ID3\3\0\0\0\0\x40\0" + bytes(8192), b"TAG" + bytes(125)
    (tmp_path / "a").write_bytes(before + files[name].read_bytes() + after)
    assert distance(read_audio_file(tmp_path / "a", RATE), chirp(RATE)) < 0.1


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "empty"),
        (wav(b""), "empty"),
        (wav(b"", after=b"LIST\4\0\0\0abcd"), "empty"),
        (wav(bytes(100))[:30], "truncated"),
        (wav(bytes(100), size=10**9), "truncated"),
        (wav(bytes(100), rate=4 * 10**9), "undecodable"),
        (wav(bytes(100), channels=0), "undecodable"),
        (b"<html>404</html>", "undecodable"),
        (b"ffconcat version 1.0\nfile other.wav\n", "undecodable"),
    ],
    ids=range(9),
)
def test_bad_files(tmp_path, content, fault):
    (tmp_path / "a.wav").write_bytes(content)
    assert fault_of(tmp_path / "a.wav") == fault


def test_missing_file_folder_and_nan(tmp_path):
    assert fault_of(tmp_path / "absent.wav") == fault_of(tmp_path) == "missing"
    soundfile.write(tmp_path / "nan.wav", [0.0, np.nan], RATE, "FLOAT")
    assert fault_of(tmp_path / "nan.wav") == "undecodable"


@pytest.mark.parametrize("name", ["wav PCM_16", "flac", "mp3", "m4a", "opus"])
def test_segment_outside_the_recording(files, name):
    assert fault_of(files[name], offset=9.0) == "misplaced"
    assert fault_of(files[name], offset=3.0, duration=2.0) == "misplaced"


@pytest.mark.parametrize("name", ["flac", "mp3"])
@pytest.mark.parametrize("duration", [1, 3.95, 4000])
def test_a_duration_without_an_offset_cuts_nothing(files, tmp_path, name, duration):
    (tmp_path / "a.csv").write_text(f"wav_filename,transcript,duration\n{files[name]},a,{duration}")
    (sample,) = read_manifest(tmp_path / "a.csv")
    np.testing.assert_array_equal(load_audio(sample, RATE), read_audio_file(files[name], RATE))
    assert read_length(sample)[0] == pytest.approx(SECONDS * RATE, abs=RATE / 10)


def test_long_recording_is_refused_unread_but_its_segments_load(tmp_path):
    size = 2 * RATE * 7200
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(wav(b"", size=size))
        file.truncate(44 + size)
    sample = Sample(str(tmp_path / "long.wav"), "", offset=7000.0, duration=1.0)
    (fault, segment), peak = with_peak_memory(
        lambda: (fault_of(tmp_path / "long.wav"), load_audio(sample, None))
    )
    assert (fault, len(segment)) == ("oversized", RATE)
    assert peak < 1e6


@needs_posix("count of file descriptors")
def test_threads_agree_and_no_descriptor_leaks(files):
    paths = list(files.values())
    expected = [read_audio_file(path, RATE) for path in paths]
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda path: read_audio_file(path, RATE), paths * 2))
    assert all(map(np.array_equal, found, expected * 2))
    assert psutil.Process().num_fds() <= before


@settings(max_examples=200)
@given(
    name=st.sampled_from(FORMATS),
    damage=st.dictionaries(st.integers(-300, 120), st.integers(0, 255), min_size=1, max_size=6),
)
def test_damaged_files_give_audio_or_an_audio_error(files, name, damage):
    content = bytearray(files[name].read_bytes())
    for position, byte in damage.items():
        content[position] = byte
    path = files[name].with_name("damaged")
    path.write_bytes(content)
    try:
        assert np.isfinite(read_audio_file(path, None)).all()
    except AudioError as error:
        assert str(path) in str(error)


def test_a_tag_that_is_not_utf8_is_ignored(tmp_path):
    path = tmp_path / "tagged.m4a"
    with av.open(path, "w") as output:
        output.metadata["title"] = "TITLE"
        stream = output.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        frame.sample_rate = 16000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    assert path.read_bytes().count(b"TITLE") == 1
    path.write_bytes(path.read_bytes().replace(b"TITLE", b"caf\xe9\xff"))
    assert len(read_audio_file(path, 16000)) == pytest.approx(16000, abs=2048)


def test_unfinished_24_bit_wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", chirp(RATE), RATE, "PCM_24")
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", 36), bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_allclose(read_audio_file(tmp_path / "a.wav", None), chirp(RATE), atol=1e-6)
