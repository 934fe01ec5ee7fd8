"""Reads SubRip and WebVTT files, with a tier for each voice that they name."""

import html
import re
from collections import defaultdict
from pathlib import Path

from coqui_stt_training.annotations.document import Annotation, Document, Tier
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.text.lines import read_text, readable_path

UNNAMED_VOICE = "subtitles"

_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
# Any other word in angle brackets is the user's, such as <unk>.
_MARKUP = re.compile(
    r"</?(?:[biucv]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)


def read_subtitles(path: Path) -> Document:
    import pysubs2

    text, is_web = read_text(path), path.suffix.lower() == ".vtt"
    if is_web:
        text = _only_cues(text)
    try:
        cues = pysubs2.SSAFile.from_string(text, "vtt" if is_web else "srt", keep_html_tags=True)
    except (pysubs2.Pysubs2Error, ValueError):
        cues = pysubs2.SSAFile()
    if not len(cues):
        raise DataError(f"{readable_path(path)} holds no subtitle with its times. Check the file.")
    by_voice = defaultdict(list)
    for cue in sorted(cues):
        voices = set(_VOICE.findall(cue.text))
        voice = voices.pop().strip() if len(voices) == 1 else ""
        words = " ".join(_MARKUP.sub("", cue.text).replace("\\N", " ").split())
        words = html.unescape(words) if is_web else words
        by_voice[voice].append(Annotation(cue.start / 1000, cue.end / 1000, words))
    tiers = [Tier(v or UNNAMED_VOICE, said, participant=v) for v, said in by_voice.items()]
    return Document(path, tiers)


def _only_cues(text: str) -> str:
    """pysubs2 would take a note, or a cue's name, for the end of the cue before it."""
    blocks = (block.split("\n") for block in re.split(r"\n[ \t]*\n", text))
    cues = (lines[n:] for lines in blocks for n, line in enumerate(lines[:2]) if "-->" in line)
    return "".join("\n".join(lines) + "\n\n" for lines in cues)
