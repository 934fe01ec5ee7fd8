"""Print the characters that the transcripts of some manifests use."""

import argparse
import unicodedata
from collections.abc import Iterator, Sequence

from coqui_stt_training.base import log
from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.config.source_names import allow_pipes, split_sources
from coqui_stt_training.data.manifest import read_manifest
from coqui_stt_training.data.sample import Sample
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.unicode import describe_character


class _Refused(DataError):
    exit_code = 255  # as in Coqui STT


def check_characters(manifests: Sequence[str], *, as_alphabet: bool, allow_variants: bool) -> None:
    def transcripts() -> Iterator[str]:
        for manifest in manifests:
            for sample in read_manifest(manifest):
                if not allow_variants:
                    _refuse_variants(sample)
                yield sample.transcript

    try:
        alphabet = Alphabet.from_texts(transcripts())
    except DataError as error:
        raise _Refused(str(error)) from error
    # A line that starts with # is a comment in an alphabet file, so all of the output is one.
    log.plain(f"### {log.counted(alphabet.size, 'character')}, by code point, in {list(manifests)}")
    if as_alphabet:
        for label in alphabet.labels:
            log.plain("\\#" if label == "#" else label)
        log.plain("### Save this output as a file, and name it with --alphabet_config_path.")
    else:
        log.plain(str(list(alphabet.labels)))


def _refuse_variants(sample: Sample) -> None:
    text = sample.transcript
    if unicodedata.is_normalized("NFKC", text):
        return
    changed = (
        character
        for end, character in enumerate(text, 1)
        if not unicodedata.is_normalized("NFKC", text[:end])
    )
    raise DataError(
        f"{sample.where}: {describe_character(next(changed))} is a variant that NFKC "
        "normalisation would change. Normalise the transcripts, or add -unicode to list the "
        "characters as they are."
    )


def _run(argv: Sequence[str] | None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m coqui_stt_training.util.check_characters", description=__doc__
    )
    parser.add_argument(
        "-csv", "--csv-files", required=True, nargs="+", help="sources, separated by commas"
    )
    parser.add_argument(
        "-alpha", "--alphabet-format", action="store_true", help="print an alphabet.txt"
    )
    parser.add_argument(
        "-unicode",
        "--disable-unicode-variants",
        action="store_true",
        help="accept text that NFKC normalisation would change",
    )
    arguments = parser.parse_args(argv)
    manifests = [name for value in arguments.csv_files for name in split_sources(value) if name]
    allow_pipes(manifests)
    if not manifests:
        parser.error("-csv names no manifest")
    check_characters(
        manifests,
        as_alphabet=arguments.alphabet_format,
        allow_variants=arguments.disable_unicode_variants,
    )


def main(argv: Sequence[str] | None = None) -> None:
    run_command(lambda: _run(argv))


if __name__ == "__main__":
    main()
