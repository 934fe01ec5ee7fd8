"""The flags that build_scorer shares with Coqui STT's two language-model programs."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from coqui_stt_ctcdecoder.formats.model_file import map_file
from coqui_stt_ctcdecoder.formats.ngrams import MAX_ORDER
from coqui_stt_ctcdecoder.formats.package import PACKAGE_PATTERN
from coqui_stt_ctcdecoder.formats.trie_writer import MAX_QUANTISER_BITS, TrieLayout
from coqui_stt_training.base.errors import DataError, FlagError
from coqui_stt_training.checkpoints.folder import read_alphabet
from coqui_stt_training.config.settings import unknown_flag
from coqui_stt_training.language_model.packaging import explaining_scorer_errors
from coqui_stt_training.language_model.recipe import DEFAULT_LAYOUT, Recipe
from coqui_stt_training.text.alphabet import Alphabet

ESTIMATION_FLAGS = ("top_k", "arpa_order", "arpa_prune", "kenlm_bins", "max_arpa_memory")
LAYOUT_FLAGS = ("binary_a_bits", "binary_q_bits")


class Parser(argparse.ArgumentParser):
    """Raises FlagError, and names the nearest real flag."""

    def error(self, message: str) -> NoReturn:
        raise FlagError(f"{message[0].upper()}{message[1:]}. --help lists the flags.")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        flags, unknown = self.parse_known_args(argv)
        if unknown and unknown[0].startswith("-"):
            raise unknown_flag(unknown[0].lstrip("-").partition("=")[0], list(vars(flags)))
        if unknown:
            self.error(f"{unknown[0]!r} follows no flag that takes it")
        return flags


def add_estimation_flags(parser: Parser) -> None:
    """Their defaults are None, so that a flag which cannot apply is noticed."""
    usual = Recipe()
    add = parser.add_argument_group("Estimation").add_argument
    add("--top_k", type=_whole_number(1, 2**31), help=f"words to keep ({usual.top_k})")
    add("--arpa_order", type=_whole_number(2, MAX_ORDER), help=f"longest n-gram ({usual.order})")
    add(
        "--arpa_prune",
        type=_prune_counts,
        help="drop n-grams seen this often or less, by order, such as '0|0|1' (none)",
    )
    add("--kenlm_bins", type=Path, help="folder of KenLM's lmplz and build_binary, to use them")
    add("--max_arpa_memory", type=_memory, help=f"memory for lmplz ({usual.kenlm_memory}%)")
    add = parser.add_argument_group("Size of the binary").add_argument
    add(
        "--binary_q_bits",
        type=_whole_number(0, MAX_QUANTISER_BITS),
        help=f"bits for a weight, or 0 to keep it exact ({DEFAULT_LAYOUT.quantiser_bits})",
    )
    add(
        "--binary_a_bits",
        type=_whole_number(0, 255),
        help=f"most bits of a pointer to compress ({DEFAULT_LAYOUT.pointer_bits})",
    )


def add_package_flags(parser: Parser) -> None:
    add = parser.add_argument_group("Package").add_argument
    add("--package", type=Path, help="the .scorer file to write")
    add("--checkpoint_dir", "--checkpoint", type=Path, help="the model's folder, for its alphabet")
    add("--alphabet_config_path", "--alphabet", type=Path, help="or else its alphabet.txt")
    add("--default_alpha", type=_weight, help="weight of the language model, to store")
    add("--default_beta", type=_weight, help="bonus for each word, to store")


def require(flags: argparse.Namespace, *names: str) -> None:
    if missing := [f"--{name}" for name in names if getattr(flags, name) is None]:
        raise FlagError(f"Give {' and '.join(missing)}. --help describes the flags.")


def refuse(flags: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    for name in names:
        if getattr(flags, name) is not None:
            raise FlagError(f"--{name} has no effect {reason}. Remove it.")


def layout_of(flags: argparse.Namespace) -> TrieLayout:
    try:
        return TrieLayout(
            DEFAULT_LAYOUT.quantiser_bits if flags.binary_q_bits is None else flags.binary_q_bits,
            DEFAULT_LAYOUT.pointer_bits if flags.binary_a_bits is None else flags.binary_a_bits,
        )
    except ValueError as error:
        raise FlagError(f"--binary_q_bits: {error}") from error


def recipe_of(flags: argparse.Namespace) -> Recipe:
    usual = Recipe()
    order, counts = flags.arpa_order or usual.order, flags.arpa_prune or (0,)
    if len(counts) > order:
        raise FlagError(
            f"--arpa_prune has {len(counts)} counts. Give at most --arpa_order, {order}."
        )
    return Recipe(
        prune_counts=counts + counts[-1:] * (order - len(counts)),
        top_k=flags.top_k or usual.top_k,
        layout=layout_of(flags),
        kenlm_bins=flags.kenlm_bins,
        kenlm_memory=flags.max_arpa_memory or usual.kenlm_memory,
    )


def alphabet_of(flags: argparse.Namespace) -> Alphabet:
    if (flags.checkpoint_dir is None) == (flags.alphabet_config_path is None):
        raise FlagError(
            "A scorer is made for one alphabet. Give either --checkpoint_dir, the model's folder, "
            "or --alphabet_config_path."
        )
    if flags.checkpoint_dir is None:
        return Alphabet.from_file(flags.alphabet_config_path)
    if not flags.checkpoint_dir.is_dir():
        raise FlagError(f"--checkpoint_dir {flags.checkpoint_dir} is not a folder. Check the path.")
    return read_alphabet(flags.checkpoint_dir)


def prepare_output(flag: str, output: Path, inputs: Iterable[Path | None]) -> None:
    """Finds a missing input or an unusable output before the long work, and spares the inputs."""
    for source in filter(None, inputs):
        if not source.exists():
            raise DataError(f"{source}: No such file. Check the path.")
        if output.exists() and output.samefile(source):
            raise FlagError(f"--{flag} would overwrite the input {source}. Choose another name.")
    if output.exists() and not output.is_file():
        raise FlagError(f"--{flag}: {output} is not a regular file. Choose another name.")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise FlagError(f"--{flag}: cannot write in {output.parent}. Choose another folder.")


def prepare_package(flags: argparse.Namespace, inputs: Iterable[Path | None]) -> None:
    package = flags.package
    prepare_output("package", package, [*inputs, flags.lm, flags.vocab, flags.alphabet_config_path])
    if package.suffix != ".scorer" and package.exists() and not _is_empty_or_package(package):
        raise FlagError(f"--package {package} exists and is not a scorer. Choose another name.")


def _is_empty_or_package(path: Path) -> bool:
    with explaining_scorer_errors():
        content = map_file(path)
    return not content or re.search(PACKAGE_PATTERN, content) is not None


def boolean(text: str) -> bool:
    meanings = {"true": True, "yes": True, "on": True, "1": True}
    meanings |= {"false": False, "no": False, "off": False, "0": False}
    if text.lower() not in meanings:
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return meanings[text.lower()]


def _whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch(r"\d{1,12}", text) and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(f"expected {lowest} to {highest}, not {text!r}")
        return int(text)

    return parse


def _weight(text: str) -> float:
    try:
        if math.isfinite(value := float(text)) and abs(value) <= 1e6:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number such as 0.9, not {text!r}")


def _prune_counts(text: str) -> tuple[int, ...]:
    if re.fullmatch(r"\d{1,9}([|, ]\d{1,9})*", text):
        counts = tuple(map(int, re.findall(r"\d+", text)))
        if list(counts) == sorted(counts):
            return counts
    raise argparse.ArgumentTypeError(f"expected counts that never fall, like '0|0|1', not {text!r}")


def _memory(text: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?[%bKMGT]?", text):
        raise argparse.ArgumentTypeError(f"expected a size such as 85% or 8G, not {text!r}")
    return text
