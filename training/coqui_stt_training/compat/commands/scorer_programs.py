"""Coqui STT's `generate_lm.py` and `generate_scorer_package`: build_scorer in two steps."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from coqui_stt_ctcdecoder.scorer import are_characters
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.base.files import atomic_writer, write_atomically
from coqui_stt_training.language_model import flags as shared
from coqui_stt_training.language_model.corpus import read_word_list
from coqui_stt_training.language_model.from_text import model_from_text
from coqui_stt_training.language_model.packaging import Target, package_model
from coqui_stt_training.language_model.recipe import DEFAULT_LAYOUT
from coqui_stt_training.language_model.tokens import LowercaseWords
from coqui_stt_training.text.alphabet import Alphabet


def generate_lm(argv: Sequence[str] | None = None) -> None:
    parser = shared.Parser(description="Make lm.binary and vocab-TOP_K.txt from lower-cased text.")
    parser.add_argument("--input_txt", type=Path, help="one sentence a line, plain or gzipped")
    parser.add_argument("--output_dir", type=Path)
    parser.add_argument("--binary_type", choices=("trie", "probing"), default="trie")
    parser.add_argument("--discount_fallback", action="store_true", help="accept a tiny text")
    for name in ("--clearml_project", "--clearml_task"):
        parser.add_argument(name, help="accepted with a warning; nothing is reported")
    shared.add_estimation_flags(parser)
    flags = parser.parse(argv)
    shared.require(flags, "input_txt", "output_dir")
    if flags.clearml_project or flags.clearml_task:
        log.warn(
            "Nothing is reported to ClearML; --clearml_project and --clearml_task are ignored."
        )
    recipe = replace(
        shared.recipe_of(flags),
        discount_fallback=flags.discount_fallback,
        probing=flags.binary_type == "probing",
    )
    if recipe.kenlm_bins is None or not shutil.which("lmplz", path=recipe.kenlm_bins.resolve()):
        if recipe.probing:
            raise FlagError("--binary_type probing needs KenLM in --kenlm_bins. Use trie instead.")
        # Old scripts name a folder that only Coqui's image had.
        if recipe.kenlm_bins or flags.max_arpa_memory:
            log.warn(
                "--kenlm_bins names no folder with lmplz. Using the built-in estimator, to which "
                "--max_arpa_memory does not apply."
            )
        recipe = replace(recipe, kenlm_bins=None)

    binary, words = flags.output_dir / "lm.binary", flags.output_dir / f"vocab-{recipe.top_k}.txt"
    for output in (binary, words):
        shared.prepare_output("output_dir", output, [flags.input_txt])
    with model_from_text([flags.input_txt], LowercaseWords(), recipe, flags.output_dir) as model:
        with model.binary.open("rb") as built, atomic_writer(binary) as file:
            shutil.copyfileobj(built, file)
        write_atomically(words, "\n".join(model.vocabulary))
    log.info(f"Wrote {binary} and {words}.")


def generate_scorer_package(argv: Sequence[str] | None = None) -> None:
    parser = shared.Parser(description="Package a language model and its words as a scorer.")
    parser.add_argument("--lm", type=Path, help="a KenLM binary or an ARPA file")
    parser.add_argument("--vocab", type=Path, help="its words, with white space between")
    parser.add_argument(
        "--force_bytes_output_mode",
        type=shared.boolean,
        nargs="?",
        const=True,
        help="by default, true if every word is one character",
    )
    shared.add_package_flags(parser)
    flags = parser.parse(argv)
    shared.require(flags, "lm", "vocab", "package")
    shared.prepare_package(flags, [])

    words = read_word_list(flags.vocab)
    bytes_mode = flags.force_bytes_output_mode
    if bytes_mode is None and (bytes_mode := are_characters(word.encode() for word in words)):
        log.info("Every word is one character, so this is a scorer for bytes output mode.")
    alphabet = Alphabet.for_bytes() if bytes_mode else shared.alphabet_of(flags)
    target = Target(flags.package, alphabet, flags.default_alpha, flags.default_beta)
    size = package_model(flags.lm, words, target, DEFAULT_LAYOUT)
    log.info(f"Package created in {flags.package}, with {size:,} dictionary entries.")
