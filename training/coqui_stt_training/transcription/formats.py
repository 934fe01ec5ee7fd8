"""A transcript as tlog, text, JSON or subtitles. Each is written as its utterances come."""

import html
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from coqui_stt_training.alignment.formats import as_record
from coqui_stt_training.alignment.timestamps import Interval

FORMAT_VERSION = 1

# The usual limits of broadcast subtitles.
_CUE_SECONDS = 7.0
_LINE_CHARACTERS = 42


class Utterance(NamedTuple):
    start: float
    end: float
    transcript: str
    words: list[Interval]

    @property
    def confidence(self) -> float:
        return round(sum(word.confidence for word in self.words) / max(1, len(self.words)), 3)


def _tlog(utterances: Iterable[Utterance]) -> Iterator[str]:
    yield "["
    for number, (start, end, transcript, _) in enumerate(utterances):
        record = {"start": round(1000 * start), "end": round(1000 * end), "transcript": transcript}
        yield ", " * bool(number) + json.dumps(record)
    yield "]"


def _txt(utterances: Iterable[Utterance]) -> Iterator[str]:
    return (f"{one.transcript.strip()}\n" for one in utterances if one.transcript.strip())


def _json(utterances: Iterable[Utterance]) -> Iterator[str]:
    yield f'{{"format_version": {FORMAT_VERSION}, "segments": ['
    for number, one in enumerate(one for one in utterances if one.words):
        record = {
            "start": round(one.start, 3),
            "end": round(one.end, 3),
            "transcript": one.transcript.strip(),
            "confidence": one.confidence,
            "words": [as_record(word, "word") for word in one.words],
        }
        yield "," * bool(number) + "\n" + json.dumps(record, ensure_ascii=False)
    yield "\n]}\n"


def _srt(utterances: Iterable[Utterance]) -> Iterator[str]:
    for number, cue in enumerate(_cues(utterances), 1):
        # SubRip has no escapes, and players take these for markup or for times.
        text = cue.text.replace("<", "‹").replace(">", "›")
        yield f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n"


def _vtt(utterances: Iterable[Utterance]) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in _cues(utterances):
        text = html.escape(cue.text, quote=False)
        yield f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{text}\n\n"


FORMATS = {"tlog": _tlog, "txt": _txt, "json": _json, "srt": _srt, "vtt": _vtt}
SUFFIXES = {**{name: f".{name}" for name in FORMATS}, "eaf": ".eaf", "textgrid": ".TextGrid"}
FORMATS_WITHOUT_WORDS = ("tlog", "txt")


def _cues(utterances: Iterable[Utterance]) -> Iterator[Interval]:
    return (cue for one in utterances if one.words for cue in _split_cue(one.words))


def _split_cue(words: Sequence[Interval]) -> Iterator[Interval]:
    """Cuts at a pause near the middle until each part is short and fits on two lines."""
    lines = textwrap.wrap(" ".join(word.text for word in words), _LINE_CHARACTERS)
    start, end = words[0].start, words[-1].end
    if len(words) == 1 or (len(lines) <= 2 and end - start <= _CUE_SECONDS):
        yield Interval("\n".join(lines), start, end)
        return
    merits = [
        right.start - left.end - abs(index / len(words) - 0.5)
        for index, (left, right) in enumerate(pairwise(words), 1)
    ]
    cut = 1 + merits.index(max(merits))
    yield from _split_cue(words[:cut])
    yield from _split_cue(words[cut:])


def _clock(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".replace(".", point)
