"""Import one language of Multilingual LibriSpeech."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.importers.command import make_parser, run_importer
from coqui_stt_training.importers.corpus import (
    WAV_FOLDER,
    Corpus,
    Row,
    Utterance,
    first_word_and_rest,
    malformed,
    numbered_lines,
)
from coqui_stt_training.importers.fetching import Archive, find_or_fetch

_LANGUAGES = ("english", "german", "french", "dutch", "spanish", "italian", "portuguese", "polish")


def read(flags: Namespace) -> Corpus:
    language = flags.language or _language_on_disk(flags.folder)
    archive = Archive(f"https://dl.fbaipublicfiles.com/mls/mls_{language}_opus.tar.gz")
    roots = [f"mls_{language}_opus", f"mls_{language}"]
    root = find_or_fetch(flags, roots, "*/transcripts.txt", archive)
    manifests = {}
    for name in ("train", "dev", "test"):
        if (listing := root / name / "transcripts.txt").exists():
            manifests[f"MLS_{name}.csv"] = list(_rows(root, listing))
        else:
            log.info(f"There is no {listing}, so no MLS_{name}.csv is written.")
    return Corpus(root, manifests, seconds_per_character=0.03)


def _language_on_disk(folder: Path) -> str:
    found = [language for language in _LANGUAGES if any(folder.glob(f"mls_{language}*"))]
    if len(found) != 1:
        raise FlagError(f"Give --language, one of {', '.join(found or _LANGUAGES)}.")
    return found[0]


def _rows(root: Path, listing: Path) -> Iterator[Row]:
    extension = "opus" if root.name.endswith("_opus") else "flac"
    source, folder = str(listing), listing.parent
    for number, line in numbered_lines(listing):
        name, text = first_word_and_rest(line)
        if len(parts := name.split("_")) != 3 or "\t" in text:
            yield malformed(listing, number, line, "SPEAKER_BOOK_NUMBER and the text")
            continue
        inner = f"{parts[0]}/{parts[1]}/{name}"
        audio = f"{folder}/audio/{inner}.{extension}"
        stem = f"{WAV_FOLDER}/{root.name}/{folder.name}/{inner}"
        yield Utterance(source, number, audio, text, sys.intern(parts[0]), stem)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(
        __doc__,
        "where mls_LANGUAGE_opus/ is, or is to be",
        downloads=True,
        coqui_cleaning=True,
        convert=False,
        min_sec=0.85,
        max_sec=15,
    )
    parser.add_argument(
        "-l", "--language", choices=_LANGUAGES, help="(default: the only one in the folder)"
    )
    run_importer(parser, read, argv)
