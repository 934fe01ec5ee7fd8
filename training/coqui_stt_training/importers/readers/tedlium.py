"""Import TED-LIUM release 2."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.importers.command import make_parser, run_importer
from coqui_stt_training.importers.corpus import (
    Corpus,
    Row,
    Utterance,
    malformed,
    numbered_lines,
    segment_times,
    visible,
)
from coqui_stt_training.importers.fetching import Archive, find_or_fetch

_NAME = "TEDLIUM_release2"
# The checksum is the one that torchaudio.datasets.TEDLIUM checks.
_ARCHIVE = Archive(
    f"https://www.openslr.org/resources/19/{_NAME}.tar.gz",
    "93281b5fcaaae5c88671c9d000b443cb3c7ea3499ad12010b3934ca41a7b9c58",
)
_STM_LINE = re.compile(
    r"(?P<talk>\S+)\s+\S+\s+(?P<speaker>\S+)\s+(?P<start>\S+)\s+(?P<end>\S+)"
    r"(?:\s+<[^>]*,[^>]*>)?(?P<text>.*)"
)
_NOT_SPEECH = "ignore_time_segment_in_scoring"


def read(flags: Namespace) -> Corpus:
    root = find_or_fetch(flags, [_NAME, "."], "*/stm/*.stm", _ARCHIVE)
    manifests = {}
    for name in ("train", "dev", "test"):
        if (root / name / "stm").is_dir():
            manifests[f"ted-{name}.csv"] = list(_rows(root / name))
        else:
            log.info(f"There is no {root / name / 'stm'}, so no ted-{name}.csv is written.")
    return Corpus(root, manifests, absolute_paths=True, ascii_only=True, drop_noise_tags=True)


def _rows(folder: Path) -> Iterator[Row]:
    for listing in visible(folder.glob("stm/*.stm")):
        audio = f"{folder}/sph/{listing.stem}.sph"
        for number, line in numbered_lines(listing):
            if line.startswith(";;"):
                continue
            found = _STM_LINE.fullmatch(line)
            if not found or not (times := segment_times(found["start"], found["end"])):
                yield malformed(listing, number, line, "TALK CHANNEL SPEAKER START END and text")
                continue
            span = f"{float(found['start'])}-{float(found['end'])}"
            stem = f"{_NAME}/{folder.name}/wav/{listing.stem}-{span}"
            text = found["text"].strip()
            row = Utterance(str(listing), number, audio, text, found["speaker"], stem, *times)
            yield row.skipped("not_speech", _NOT_SPEECH) if text.lower() == _NOT_SPEECH else row


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(
        __doc__, f"where {_NAME}/ is, or is to be", downloads=True, coqui_cleaning=True
    )
    run_importer(parser, read, argv)
