"""Import a Kaldi data folder, or each of those in a folder. No command in wav.scp is ever run."""

import hashlib
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from coqui_stt_training.base.errors import DataError
from coqui_stt_training.data.manifest import MAX_TIME_SECONDS
from coqui_stt_training.importers.command import make_parser, run_importer
from coqui_stt_training.importers.corpus import (
    WAV_FOLDER,
    Corpus,
    Row,
    Skipped,
    Utterance,
    first_word_and_rest,
    numbered_lines,
    segment_times,
    visible,
)

_FILE = r"""(?P<file>"[^"]+"|'[^']+'|[^\s"'|-][^\s"'|]*)"""
_SOX_FORMAT = r"(?:\s+(?:-t\s*\w+|-r\s*[\d.]+k?|-b\s*\d+|-c\s*1|-e\s*[\w-]+|-[RGq]))*"
# The commands that only decode one whole file. One that picks a channel or has effects does more.
_DECODING_COMMANDS = [
    re.compile(rf"(?:\S*/)?{command}\s*\|")
    for command in (
        rf"flac(?:\s+(?:-[cds]+|--silent|--decode|--stdout))+\s+{_FILE}",
        rf"sph2pipe(?:\s+(?:-f\s+\w+|-p))*\s+{_FILE}",
        rf"sox(?:\s+(?:-t\s*\w+|-[RGq]))*\s+{_FILE}{_SOX_FORMAT}\s+-",
        rf"ffmpeg(?:\s+(?:-v|-loglevel)\s+\w+)?\s+-i\s+{_FILE}"
        r"(?:\s+-(?:f|ar|ab|ac|acodec)\s+\w+)*\s+(?:-|pipe:1)",
        rf"cat\s+{_FILE}",
    )
]


def read(flags: Namespace) -> Corpus:
    root: Path = flags.folder
    listings = [root / "wav.scp"] if (root / "wav.scp").exists() else root.glob("*/wav.scp")
    folders = visible(listing.parent for listing in listings)
    if not folders:
        raise DataError(f"{root} holds no wav.scp, nor does a folder in it. Give a data folder.")
    return Corpus(
        root,
        {f"{folder.name}.csv": list(_rows(folder)) for folder in folders},
        drop_noise_tags=True,
    )


def _rows(folder: Path) -> Iterator[Row]:
    recordings = _table(folder / "wav.scp")
    segments = _table(folder / "segments") if (folder / "segments").exists() else None
    speakers = _table(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    locate = cache(partial(_locate, folder))
    source, unused = str(folder / "text"), dict(recordings if segments is None else segments)
    for number, line in numbered_lines(folder / "text"):
        name, text = first_word_and_rest(line)
        unused.pop(name, None)
        skipped = partial(Skipped, source, number, text=text)
        if segments is not None and name not in segments:
            yield skipped("missing_audio", f"segments has no line for {name}")
            continue
        recording, times = (name, ()) if segments is None else _segment(segments[name][1])
        if times is None:
            yield skipped("malformed_row", f"segments gives {name} no recording, start and end")
        elif recording not in recordings:
            yield skipped("missing_audio", f"wav.scp has no line for {recording}")
        elif (audio := locate(recordings[recording][1])) is None:
            yield skipped("audio_command", f"{recordings[recording][1]!r} is not a plain file")
        else:
            speaker = sys.intern(speakers.get(name, (0, ""))[1])
            # If wav.scp or segments is edited, the old clip must not be taken for the new one.
            version = hashlib.sha256(ascii((Path(audio).name, times)).encode()).hexdigest()[:6]
            stem = f"{WAV_FOLDER}/{folder.name}/{name}-{version}"
            yield Utterance(source, number, audio, text, speaker, stem, *times)
    listing = folder / ("wav.scp" if segments is None else "segments")
    for name, (number, _) in unused.items():
        yield Skipped(str(listing), number, "missing_transcript", f"text has no line for {name}")


def _table(path: Path) -> dict[str, tuple[int, str]]:
    """By key: the line's number, and the rest of it."""
    table: dict[str, tuple[int, str]] = {}
    for number, line in numbered_lines(path):
        key, rest = first_word_and_rest(line)
        if table.setdefault(key, (number, rest))[1] != rest:
            raise DataError(
                f"{path}:{number}: {key} is already on line {table[key][0]}. Delete one of them."
            )
    return table


def _segment(entry: str) -> tuple[str, tuple[float, ...] | None]:
    """The recording, and the offset and duration. An end of -1 is the recording's."""
    if len(cells := entry.split()) != 3:
        return "", None
    recording, start, end = cells
    if re.fullmatch(r"-1(\.0*)?", end):
        times = segment_times(start, str(MAX_TIME_SECONDS))
        return recording, times and times[:1]
    return recording, segment_times(start, end)


def _locate(folder: Path, entry: str) -> str | None:
    """Relative paths start where the recipe was run: usually a folder above the data."""
    if entry.endswith("|"):
        matches = (command.fullmatch(entry) for command in _DECODING_COMMANDS)
        if not (found := next(filter(None, matches), None)):
            return None
        entry = found["file"].strip("\"'")
    elif not entry or re.search(r"\.ark:\d+$", entry):
        return None
    choices = [str(base / entry) for base in (folder, *folder.parents[:3], Path.cwd())]
    return next(filter(os.path.exists, choices), choices[0])


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, "a folder with wav.scp and text, or a folder of such folders")
    run_importer(parser, read, argv)
