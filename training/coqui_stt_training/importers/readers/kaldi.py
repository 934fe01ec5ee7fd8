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
from coqui_stt_training.importers.readers.wav_scp import Wave, read_entry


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
        segment = (name, (), None) if segments is None else _segment(segments[name][1])
        if segment is None:
            expected = "RECORDING START END, with the times in order, and perhaps a CHANNEL from 0"
            yield skipped("malformed_row", f"segments must give {name} {expected}")
            continue
        recording, times, channel = segment
        if recording not in recordings:
            yield skipped("missing_audio", f"wav.scp has no line for {recording}")
        elif (wave := locate(entry := recordings[recording][1])) is None:
            yield skipped("audio_command", f"{entry!r} is no file, nor does it only decode one")
        elif wave.is_mono and channel:
            yield skipped("missing_channel", f"{entry!r} gives no channel {channel}, only 0")
        else:
            channel = wave.channel if wave.is_mono else channel
            speaker = sys.intern(speakers.get(name, (0, ""))[1])
            # If wav.scp or segments is edited, the old clip must not be taken for the new one.
            origin = (Path(wave.path).name, times, channel)[: 2 if channel is None else 3]
            version = hashlib.sha256(ascii(origin).encode()).hexdigest()[:6]
            stem = f"{WAV_FOLDER}/{folder.name}/{name}-{version}"
            offset, duration, *_ = (*times, None, None)
            yield Utterance(
                source, number, wave.path, text, speaker, stem, offset, duration, channel
            )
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


def _segment(entry: str) -> tuple[str, tuple[float, ...], int | None] | None:
    """The recording, the offset and duration, and the channel. An end of -1 is the recording's."""
    if not (
        found := re.fullmatch(r"(\S+)\s+(\S+)\s+(?:-1(?:\.0*)?|(\S+))(?:\s+(\d{1,3}))?", entry)
    ):
        return None
    recording, start, end, channel = found.groups()
    if (times := segment_times(start, end or str(MAX_TIME_SECONDS))) is None:
        return None
    return recording, times if end else times[:1], int(channel) if channel else None


def _locate(folder: Path, entry: str) -> Wave | None:
    """Relative paths start where the recipe was run: usually a folder above the data."""
    if (wave := read_entry(entry)) is None:
        return None
    choices = [str(base / wave.path) for base in (folder, *folder.parents[:3], Path.cwd())]
    return wave._replace(path=next(filter(os.path.exists, choices), choices[0]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, "a folder with wav.scp and text, or a folder of such folders")
    run_importer(parser, read, argv)
