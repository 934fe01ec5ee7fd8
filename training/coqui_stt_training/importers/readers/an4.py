"""Fetch CMU's AN4 corpus into a folder, and write train.csv, dev.csv and test.csv there."""

import re
from collections.abc import Iterator
from pathlib import Path

from coqui_stt_training.importers.corpus import WAV_FOLDER, Corpus, Row, numbered_lines
from coqui_stt_training.importers.fetching import Archive, DownloadFlags, find_or_fetch
from coqui_stt_training.importers.pipeline import importer

# The address names a commit. GitHub makes the zip file on request, so its bytes are not fixed.
_ARCHIVE = Archive(
    "https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.zip",
    name="an4.zip",
)
# AN4 has no dev set, so these speakers are held out from its training part.
_DEV_SPEAKERS = {"fmjc", "fmjd", "mbmg", "mewl", "mjbh", "mjjs2", "mmdg", "mmkw"}


@importer(DownloadFlags)
def main(flags: DownloadFlags) -> Corpus:
    root = find_or_fetch(flags, [".", "*"], "etc/an4_train.fileids", _ARCHIVE)
    manifests: dict[str, list[Row]] = {"train.csv": [], "dev.csv": [], "test.csv": []}
    for part in ("train", "test"):
        for row in _rows(root, part):
            is_dev = Path(row.audio).parent.name in _DEV_SPEAKERS
            manifests["dev.csv" if is_dev else f"{part}.csv"].append(row)
    return Corpus(root, manifests)


def _rows(root: Path, part: str) -> Iterator[Row]:
    listing, transcription = (root / f"etc/an4_{part}.{x}" for x in ("fileids", "transcription"))
    lines = (re.fullmatch(r"(.*)\((\S+)\)", line.text) for line in numbered_lines(transcription))
    texts = {Path(line[2]).name: re.sub("</?s>", "", line[1]) for line in lines if line}
    for line in numbered_lines(listing):
        # The other editions of AN4 come as SPHERE files.
        choices = [root / "wav" / f"{line.text}.{extension}" for extension in ("wav", "sph")]
        audio = next(filter(Path.exists, choices), choices[0])
        if (text := texts.get(audio.stem)) is None:
            detail = f"{transcription.name} has no line for {audio.stem}"
            yield line.skipped("missing_transcript", detail, str(audio))
        else:
            speaker, stem = audio.parent.name, f"{WAV_FOLDER}/{line.text}"
            yield line.utterance(str(audio), text, speaker, stem)
