"""Cuts an aligned recording into clips for training."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from coqui_stt_training.alignment.emissions import Frames
from coqui_stt_training.alignment.formats import Alignment
from coqui_stt_training.alignment.timestamps import Interval, path_confidence
from coqui_stt_training.alignment.viterbi import CtcPath
from coqui_stt_training.base.files import csv_bytes, write_atomically
from coqui_stt_training.data.audio import load_audio
from coqui_stt_training.data.formats.encoding import encode_lossless
from coqui_stt_training.data.long_audio import AudioStream
from coqui_stt_training.data.sample import Sample
from coqui_stt_training.text.lines import readable_path

_MARGIN_SECONDS = 0.2
# A pause this long ends a clip even within a sentence.
_LONG_PAUSE_SECONDS = 1.5


def choose_clips(
    alignment: Alignment, frames: Frames, ctc_path: CtcPath, longest: float, separator: str
) -> Iterator[Interval]:
    """A clip that is too long, or may hold a word that its text lacks, gets confidence -1."""
    words = alignment.words
    ends = [alignment.start, *(word.interval.end for word in words)]
    starts = [*(word.interval.start for word in words), alignment.end]
    # Gap n is before word n.
    gaps = np.subtract(starts, ends)
    margins = np.minimum(gaps / 2, _MARGIN_SECONDS).tolist()
    margins[0], margins[-1] = (min(float(gaps[n]), _MARGIN_SECONDS) for n in (0, -1))
    same_sentence = np.diff([word.source.sentence for word in words]) == 0
    cuts = (1 + np.flatnonzero(gaps[1:-1] > _LONG_PAUSE_SECONDS * same_sentence)).tolist()
    incomplete = _beside_unspellable_words(alignment)
    waiting = list(pairwise([0, *cuts, len(words)]))[::-1]
    while waiting:
        first, stop = waiting.pop()
        start, end = starts[first] - margins[first], ends[stop] + margins[stop]
        if end - start > longest and stop - first > 1:
            # The longest pause wins, and of equal ones the nearest to the middle.
            off_centre = np.abs(np.linspace(-1, 1, stop - first + 1)[1:-1])
            cut = first + 1 + int((gaps[first + 1 : stop] - 0.05 * off_centre).argmax())
            waiting += [(cut, stop), (first, cut)]
            continue
        sources = [word.source for word in words[first:stop]]
        low, high = np.searchsorted(frames.edges, [start, end]).tolist()
        labels = sum(source.stop - source.first + len(separator) for source in sources)
        confidence = path_confidence(ctc_path, low, high, labels)
        if end - start > longest or incomplete.intersection(s.first for s in sources):
            confidence = -1
        text = separator.join(source.text for source in sources)
        yield Interval(text, round(start, 3), round(end, 3), confidence)


def clip_path(manifest: Path, audio: str, clip: Interval) -> Path:
    folder = manifest.with_name(f"{manifest.stem}-clips")
    return folder / f"{Path(audio).stem}-{round(1000 * clip.start):08d}.wav"


def write_clips(manifest: Path, source: AudioStream, clips: Sequence[Interval]) -> None:
    """The manifest comes last, so it never lists a clip that is not there."""
    audio, rate = readable_path(source.path), source.rate
    rows: list[Sequence[object]] = [
        ("wav_filename", "wav_filesize", "transcript", "confidence", "source_start", "source_end")
    ]
    for clip in clips:
        part = Sample(audio, "", offset=clip.start, duration=clip.end - clip.start)
        content = encode_lossless(load_audio(part, rate, audio_track=source.audio_track), rate)
        path = clip_path(manifest, audio, clip)
        write_atomically(path, content)
        name = f"{path.parent.name}/{path.name}"
        rows.append((name, len(content), clip.text, clip.confidence, clip.start, clip.end))
    write_atomically(manifest, csv_bytes(rows))


def _beside_unspellable_words(alignment: Alignment) -> set[int]:
    """The first labels of the words next to one, within its sentence."""
    marked = set()
    for pair in pairwise(alignment.script.words):
        if pair[0].sentence == pair[1].sentence and any(w.first == w.stop for w in pair):
            marked |= {word.first for word in pair if word.first < word.stop}
    return marked
