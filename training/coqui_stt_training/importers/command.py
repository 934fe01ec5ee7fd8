"""The command line that all importers share."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.errors import DataError, FlagError
from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.data.formats.recording import MAX_RATE, MIN_RATE
from coqui_stt_training.importers.clips import AudioRules
from coqui_stt_training.importers.corpus import Corpus
from coqui_stt_training.importers.output import reserved
from coqui_stt_training.importers.pipeline import Settings, import_corpus
from coqui_stt_training.importers.transcripts import TextRules, load_validator
from coqui_stt_training.importers.wav_names import DEFAULT_RATE
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.cleaning import Cleaning
from coqui_stt_training.text.lines import readable_path
from coqui_stt_training.text.unicode import canonical

Reader = Callable[[argparse.Namespace], Corpus]


def make_parser(
    description: str,
    folder_help: str,
    *,
    downloads: bool = False,
    convert: bool = True,
    coqui_cleaning: bool = False,
    min_sec: float = 0,
    max_sec: float = 0,
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=absolute_path, help=folder_help)
    parser.set_defaults(downloads=downloads, convert=convert)
    _add_output_flags(parser.add_argument_group("output").add_argument)
    _add_audio_flags(parser, convert, min_sec, max_sec)
    _add_text_flags(parser, coqui_cleaning)
    if downloads:
        add = parser.add_argument_group("download").add_argument
        add("--url", help="another address of the archive, or of its folder if it ends in /")
        add("--sha256", type=_checksum, metavar="HEX", help="the checksum the archive must have")
    return parser


def run_importer(
    parser: argparse.ArgumentParser,
    read: Reader,
    argv: Sequence[str] | None,
    default_output: Callable[[argparse.Namespace], Path] = lambda flags: flags.folder,
) -> None:
    flags = parser.parse_args(argv)

    def work() -> None:
        if flags.folder.is_file() or not (flags.downloads or flags.folder.is_dir()):
            raise DataError(f"{flags.folder} is not a folder. Give the unpacked corpus's folder.")
        usual = default_output(flags)
        flags.output_dir = flags.output_dir or usual
        settings = _settings(flags)
        with reserved(settings.folder):
            import_corpus(read(flags), settings)

    run_command(work)


def absolute_path(text: str) -> Path:
    """Links stay, so that manifests hold the paths that the user knows."""
    return Path(text).resolve() if ".." in Path(text).parts else Path(text).absolute()


def bounded(kind: type[int] | type[float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            limits = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"{text} is not {limits}")
        return value

    return number


def _add_output_flags(add: Callable[..., object]) -> None:
    add(
        "--output_dir",
        type=absolute_path,
        metavar="DIR",
        help="write everything here, and only read the corpus",
    )
    add("--force", action="store_true", help="replace manifests that were edited or are not ours")
    add(
        "--workers",
        type=bounded(int, 1, math.inf),
        metavar="N",
        help="processes to use (default: one for each core)",
    )
    add(
        "--save_excluded_max_sec_to_disk",
        type=absolute_path,
        metavar="FILE",
        help="write a manifest of the clips over --max_sec",
    )


def _add_audio_flags(
    parser: argparse.ArgumentParser, convert: bool, min_sec: float, max_sec: float
) -> None:
    group = parser.add_argument_group("audio")
    either = group.add_mutually_exclusive_group().add_argument
    either(
        "--convert",
        action="store_const",
        const=True,
        default=convert,
        help="write 16-bit mono WAV files" + " (default)" * convert,
    )
    either(
        "--no_convert",
        action="store_const",
        const=False,
        default=convert,
        dest="convert",
        help="point the manifests at the original audio" + " (default)" * (not convert),
    )
    group.add_argument(
        "--sample_rate",
        type=bounded(int, MIN_RATE, MAX_RATE),
        metavar="HZ",
        help=f"of the WAV files (default: {DEFAULT_RATE})",
    )
    for name, default, text in (
        ("--min_sec", min_sec, "skip shorter clips (default: %(default)s)"),
        ("--max_sec", max_sec, "skip longer clips; 0 is no limit (default: %(default)s)"),
    ):
        seconds = bounded(float, 0, math.inf)
        group.add_argument(name, type=seconds, default=default, metavar="S", help=text)


def _add_text_flags(parser: argparse.ArgumentParser, coqui_cleaning: bool) -> None:
    group = parser.add_argument_group("text")
    either = group.add_mutually_exclusive_group().add_argument
    either("--locale", default="", help="the language, for its lower case: tr makes I a dotless i")
    either("--no_clean", action="store_true", help="keep case, punctuation, digits and symbols")
    either(
        "--validate_label_locale",
        type=Path,
        metavar="FILE.py",
        help="clean with its validate_label(text), which returns text, or None to skip the row",
    )
    add = group.add_argument
    add("--keep_characters", default="", metavar="CHARS", help="never remove or change these")
    add(
        "--word_marks",
        choices=("keep", "remove"),
        help="tags, and marks, digits and capitals within words, as in ka:lu, ma7a and maSa "
        f"(default: {'remove, as Coqui STT did' if coqui_cleaning else 'keep'})",
    )
    parser.set_defaults(coqui_cleaning=coqui_cleaning)
    add("--normalize", action="store_true", help="take off accents, and drop other non-ASCII")
    add("--filter_alphabet", type=Path, metavar="FILE", help="skip rows that it cannot spell")
    add("--space_after_every_character", action="store_true", help="make each character a word")


def _checksum(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise argparse.ArgumentTypeError(f"{text} is not 64 hexadecimal digits")
    return text


def _settings(flags: argparse.Namespace) -> Settings:
    if flags.sample_rate and not flags.convert:
        raise FlagError("--sample_rate is the rate of converted audio. Remove it, or --convert.")
    if 0 < flags.max_sec < flags.min_sec:
        raise FlagError(f"--min_sec {flags.min_sec:g} is over --max_sec {flags.max_sec:g}.")
    too_long = flags.save_excluded_max_sec_to_disk
    if too_long and not flags.max_sec:
        raise FlagError("--save_excluded_max_sec_to_disk needs a limit. Give --max_sec.")
    validator = str if flags.no_clean else None
    if (flags.no_clean or flags.validate_label_locale) and (
        flags.keep_characters or flags.word_marks
    ):
        raise FlagError(
            "--keep_characters and --word_marks adjust the default cleaning, which --no_clean and "
            "--validate_label_locale replace. Remove one."
        )
    word_marks = flags.word_marks == "keep" if flags.word_marks else not flags.coqui_cleaning
    text = TextRules(
        Cleaning(flags.locale, canonical(readable_path(flags.keep_characters)), word_marks),
        load_validator(flags.validate_label_locale) if flags.validate_label_locale else validator,
        flags.normalize,
        Alphabet.from_file(flags.filter_alphabet) if flags.filter_alphabet else None,
        flags.space_after_every_character,
    )
    audio = AudioRules(flags.sample_rate or DEFAULT_RATE, flags.min_sec, flags.max_sec)
    workers = flags.workers or usable_cores()
    return Settings(flags.output_dir, text, audio, flags.convert, workers, flags.force, too_long)
