"""An alignment as Praat TextGrid, CTM and JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from coqui_stt_training.alignment.timestamps import Interval, TimedWord, with_pauses
from coqui_stt_training.alignment.transcript import Script, ScriptWord
from coqui_stt_training.base.files import write_atomically

FORMAT_VERSION = 1

_SUFFIXES = {"textgrid": (".TextGrid",), "ctm": (".ctm", ".characters.ctm"), "json": (".json",)}


@dataclass(frozen=True)
class Alignment:
    audio: str
    start: float
    end: float
    script: Script
    words: list[TimedWord]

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
            content = _textgrid(alignment)
        elif suffix == ".json":
            content = _json(alignment)
        else:
            content = _ctm(alignment, "words" if suffix == ".ctm" else "characters")
        write_atomically(path, content)


def as_record(interval: Interval, key: str) -> dict[str, object]:
    return dict(zip((key, *Interval._fields[1:]), interval, strict=True))


def _textgrid(alignment: Alignment) -> str:
    def span(start: float, end: float, indent: str) -> list[str]:
        return [f"{indent}xmin = {start:.3f}", f"{indent}xmax = {end:.3f}"]

    whole, tiers = (alignment.start, alignment.end), alignment.tiers()
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span(*whole, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spoken) in enumerate(tiers.items(), 1):
        intervals = list(with_pauses([one for one in spoken if one.start < one.end], *whole))
        lines += [f"    item [{number}]:", '        class = "IntervalTier"']
        lines += [f'        name = "{name}"', *span(*whole, " " * 8)]
        lines.append(f"        intervals: size = {len(intervals)}")
        for position, interval in enumerate(intervals, 1):
            text = interval.text.replace('"', '""')
            lines.append(f"        intervals [{position}]:")
            lines += [*span(interval.start, interval.end, " " * 12), f'            text = "{text}"']
    return " \n".join([*lines, ""])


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
