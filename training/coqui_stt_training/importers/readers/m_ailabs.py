"""Import one language of the M-AILABS speech data set."""

from argparse import Namespace
from collections.abc import Sequence

from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.importers.command import make_parser, run_importer
from coqui_stt_training.importers.corpus import WAV_FOLDER, Corpus, Row, Utterance
from coqui_stt_training.importers.fetching import Archive, find_or_fetch
from coqui_stt_training.importers.readers.ljspeech import metadata_rows

_LANGUAGES = ("de_DE", "en_UK", "en_US", "es_ES", "fr_FR", "it_IT", "pl_PL", "ru_RU", "uk_UK")


def read(flags: Namespace) -> Corpus:
    language = flags.language
    archive = Archive(f"https://data.solak.de/data/Training/stt_tts/{language}.tgz")
    root = find_or_fetch(flags, [language], "**/metadata.csv", archive)
    books = sorted(path.parent.relative_to(root) for path in root.rglob("metadata.csv"))
    unwanted = {name.strip() for name in flags.skiplist.split(",")} - {""}
    if unknown := unwanted - {part for book in books for part in book.parts}:
        raise FlagError(
            f"--skiplist: no book or speaker in {root} is called {' or '.join(sorted(unknown))}. "
            "Give the names of their folders."
        )
    rows: list[Row] = []
    for book in books:
        # The books under mix/ have several readers, who are not named.
        speaker = "" if book.parent.name == "mix" else book.parent.name
        wav_folder = f"{language}/{WAV_FOLDER}/{book.as_posix()}"
        for row in metadata_rows(root / book / "metadata.csv", speaker, wav_folder):
            if isinstance(row, Utterance) and (named := unwanted.intersection(book.parts)):
                row = row.skipped("skiplist", f"--skiplist names {min(named)}")
            rows.append(row)
    train = [row for index, row in enumerate(rows) if index % 10 > 1]
    sets = {"train": train, "dev": rows[1::10], "test": rows[::10]}
    return Corpus(
        root,
        {f"{language}/{language}_{name}.csv": each for name, each in sets.items()},
        seconds_per_character=0.03,
        advice="These sets share speakers. coqui_stt_training.split makes sets that do not.",
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(
        __doc__, "where LANGUAGE/ is, or is to be", downloads=True, coqui_cleaning=True, max_sec=15
    )
    parser.add_argument("--language", required=True, choices=_LANGUAGES)
    parser.add_argument(
        "--skiplist", default="", metavar="A,B", help="folders of books or speakers to leave out"
    )
    run_importer(parser, read, argv)
