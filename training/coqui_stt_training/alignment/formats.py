"""An alignment as Praat TextGrid, ELAN, CTM and JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePath

from coqui_stt_training.alignment.timestamps import Interval, TimedWord, with_pauses
from coqui_stt_training.alignment.transcript import Script, ScriptWord
from coqui_stt_training.annotations.document import (
    CHARACTERS,
    CONFIDENCE,
    UTTERANCES,
    WORDS,
    Annotation,
    Repeatable,
    Tier,
    companion,
)
from coqui_stt_training.annotations.elan_writer import eaf_text
from coqui_stt_training.annotations.textgrid import textgrid_text
from coqui_stt_training.base.files import write_atomically
from coqui_stt_training.text.lines import system_path

FORMAT_VERSION = 1

_SUFFIXES = {
    "textgrid": (".TextGrid",),
    "ctm": (".ctm", ".characters.ctm"),
    "json": (".json",),
    "eaf": (".eaf",),
}


@dataclass(frozen=True)
class Alignment:
    audio: str
    start: float
    end: float
    script: Script
    words: list[TimedWord]
    word_separator: str = " "

    @property
    def unaligned(self) -> list[ScriptWord]:
        aligned = {word.source for word in self.words}
        return [word for word in self.script.words if word not in aligned]

    def tiers(self) -> dict[str, list[Interval]]:
        return {
            "words": [word.interval for word in self.words],
            "characters": [character for word in self.words for character in word.characters],
        }


def output_paths(stem: Path, formats: Sequence[str]) -> dict[str, Path]:
    suffixes = (suffix for name in formats for suffix in _SUFFIXES[name])
    return {suffix: stem.with_name(stem.name + suffix) for suffix in suffixes}


def write_alignment(alignment: Alignment, stem: Path, formats: Sequence[str]) -> None:
    for suffix, path in output_paths(stem, formats).items():
        if suffix == ".TextGrid":
            content = "".join(textgrid_text(_tiers(alignment), alignment.start, alignment.end))
        elif suffix == ".eaf":
            content = "".join(eaf_text(_tiers(alignment), system_path(alignment.audio), path))
        elif suffix == ".json":
            content = _json(alignment)
        else:
            content = _ctm(alignment, "words" if suffix == ".ctm" else "characters")
        write_atomically(path, content)


def as_record(interval: Interval, key: str) -> dict[str, object]:
    return dict(zip((key, *Interval._fields[1:]), interval, strict=True))


def word_tiers(utterances: str, words: Iterable[Interval]) -> list[Tier]:
    """The words and their confidences, for the tier named `utterances`."""

    def annotations(text: str) -> Iterator[Annotation]:
        spoken = (word for word in words if word.start < word.end)
        return (Annotation(word.start, word.end, text.format(word)) for word in spoken)

    name, confidences = companion(utterances, WORDS), companion(utterances, CONFIDENCE)
    return [
        Tier(name, Repeatable(lambda: annotations("{0.text}"))),
        Tier(
            confidences, Repeatable(lambda: annotations("{0.confidence:.2f}")), "association", name
        ),
    ]


def _tiers(alignment: Alignment) -> list[Tier]:
    """Words and characters come first, since Praat's scripts take tiers by their numbers."""
    intervals, sentences = alignment.tiers(), []
    for _, group in groupby(alignment.words, lambda word: word.source.sentence):
        said = [word.interval for word in group]
        text = alignment.word_separator.join(word.text for word in said)
        sentences.append(Annotation(said[0].start, said[-1].end, text))
    words, confidences = word_tiers(UTTERANCES, intervals["words"])
    letters = [
        Annotation(c.start, c.end, c.text) for c in intervals["characters"] if c.start < c.end
    ]
    return [words, Tier(CHARACTERS, letters), Tier(UTTERANCES, sentences), confidences]


def _ctm(alignment: Alignment, tier: str) -> str:
    name = "_".join(PurePath(alignment.audio).stem.split())
    return "".join(
        f"{name} 1 {start:.3f} {end - start:.3f} {text} {confidence:.3f}\n"
        for text, start, end, confidence in alignment.tiers()[tier]
    )


def _json(alignment: Alignment) -> str:
    intervals = with_pauses(alignment.tiers()["words"], alignment.start, alignment.end)
    content = {
        "format_version": FORMAT_VERSION,
        "audio": alignment.audio,
        "start": alignment.start,
        "end": alignment.end,
        "words": [
            as_record(word.interval, "word")
            | {
                "line": word.source.line,
                "characters": [as_record(one, "character") for one in word.characters],
            }
            for word in alignment.words
        ],
        "pauses": [{"start": one.start, "end": one.end} for one in intervals if not one.text],
        "unaligned": [{"word": word.text, "line": word.line} for word in alignment.unaligned],
    }
    return json.dumps(content, ensure_ascii=False) + "\n"
