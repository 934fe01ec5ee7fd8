"""Build a .scorer package from text, or from an ARPA file or a KenLM binary."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from coqui_stt_ctcdecoder.formats.model_file import is_arpa
from coqui_stt_training.base import log
from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.language_model import flags as shared
from coqui_stt_training.language_model.corpus import read_word_list
from coqui_stt_training.language_model.from_text import BUILT_IN_LIMIT, model_from_text
from coqui_stt_training.language_model.packaging import (
    Target,
    explaining_scorer_errors,
    package_model,
)
from coqui_stt_training.language_model.tokens import AlphabetWords, Characters
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.lines import readable_path
from coqui_stt_training.text.unicode import canonical


def build_scorer(argv: Sequence[str] | None = None) -> None:
    flags = _parse(argv)
    shared.prepare_package(flags, flags.text or [])
    alphabet = Alphabet.for_bytes() if flags.bytes_output_mode else shared.alphabet_of(flags)
    target = Target(
        flags.package, alphabet, flags.default_alpha, flags.default_beta, flags.locale or ""
    )
    if "ı" in alphabet.labels and flags.text and not flags.locale:
        log.warn("The alphabet has ı. If that is the lower case of I, give --locale, such as tr.")
    words = read_word_list(flags.vocab) if flags.vocab else None
    size = _from_text(flags, words, target) if flags.text else _from_model(flags, words, target)
    log.info(
        f"Wrote {flags.package}: {size:,} entries, {flags.package.stat().st_size:,} bytes. Tune "
        "alpha and beta on a dev set with `python -m coqui_stt_training.util.lm_optimize`."
    )


def _from_text(flags: argparse.Namespace, words: list[str] | None, target: Target) -> int:
    keep = flags.keep_characters and canonical(readable_path(flags.keep_characters))
    alphabet = target.alphabet
    tokeniser = (
        Characters() if alphabet.bytes_mode else AlphabetWords(alphabet, target.locale, keep)
    )
    allowed = {" ", *tokeniser.split(" ".join(words))} if words else None
    recipe = replace(shared.recipe_of(flags), allowed_words=allowed)
    with model_from_text(flags.text, tokeniser, recipe, target.path.parent) as model:
        return package_model(model.binary, model.vocabulary, target, recipe.layout)


def _from_model(flags: argparse.Namespace, words: list[str] | None, target: Target) -> int:
    with explaining_scorer_errors():
        if not is_arpa(flags.lm):
            shared.refuse(
                flags, [*shared.LAYOUT_FLAGS, "locale"], "on a model that is a binary already"
            )
    return package_model(flags.lm, words, target, shared.layout_of(flags))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = shared.Parser(prog="python -m coqui_stt_training.build_scorer", description=__doc__)
    add = parser.add_argument_group("Source").add_argument
    add(
        "--text",
        type=Path,
        nargs="+",
        action="extend",
        help="files with one sentence a line, plain or gzipped, and manifests (.csv, .jsonl); "
        f"up to {BUILT_IN_LIMIT:,} words in all without --kenlm_bins",
    )
    add("--lm", type=Path, help="or else an ARPA file or a KenLM binary")
    add("--vocab", type=Path, help="allow only these words; needed if a binary lists none")
    add(
        "--bytes_output_mode",
        type=shared.boolean,
        nargs="?",
        const=True,
        help="build for a model in bytes output mode, without naming its folder",
    )
    add("--locale", help="the language, for its lower case: tr makes I a dotless i")
    add(
        "--keep_characters",
        metavar="CHARS",
        help="the marks and capitals to keep at the edges of words (all that the alphabet has)",
    )
    shared.add_package_flags(parser)
    shared.add_estimation_flags(parser)
    flags = parser.parse(argv)
    shared.require(flags, "package")
    if (flags.text is None) == (flags.lm is None):
        raise FlagError(
            "Give either --text, to estimate a language model, or --lm, to package one."
        )
    if flags.lm:
        shared.refuse(
            flags,
            [*shared.ESTIMATION_FLAGS, "keep_characters"],
            "with --lm, which is estimated already",
        )
    if not flags.kenlm_bins:
        shared.refuse(flags, ["max_arpa_memory"], "without --kenlm_bins")
    if flags.bytes_output_mode:
        reason = "with --bytes_output_mode, which fixes the alphabet"
        shared.refuse(flags, ["checkpoint_dir", "alphabet_config_path"], reason)
        reason = "with --bytes_output_mode, which takes the text as it is"
        shared.refuse(flags, ["locale", "keep_characters"], reason)
    return flags


def main(argv: Sequence[str] | None = None) -> None:
    run_command(lambda: build_scorer(argv))


if __name__ == "__main__":
    main()
