"""Text to a language model in KenLM's binary format, by our estimator or by KenLM's."""

import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from coqui_stt_ctcdecoder.formats.arpa import read_arpa
from coqui_stt_ctcdecoder.formats.ngrams import MARKERS, SENTENCE_END, SENTENCE_START, NgramModel
from coqui_stt_ctcdecoder.formats.trie_writer import write_trie
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError, SttError
from coqui_stt_training.base.progress import Progress
from coqui_stt_training.language_model import kenlm_programs, kneser_ney
from coqui_stt_training.language_model.corpus import choose_vocabulary, read_sentences
from coqui_stt_training.language_model.recipe import Recipe
from coqui_stt_training.language_model.tokens import Tokeniser

BUILT_IN_LIMIT = 20_000_000  # words, or characters in bytes mode


@dataclass(frozen=True)
class BuiltModel:
    binary: Path  # valid inside the `with` block that gave it
    vocabulary: list[str]  # commonest first


@contextmanager
def model_from_text(
    sources: Sequence[Path], tokeniser: Tokeniser, recipe: Recipe, work_folder: Path
) -> Iterator[BuiltModel]:
    """Temporary files go under `work_folder`, since /tmp is often too small for a corpus."""
    build = _with_kenlm if recipe.kenlm_bins else _built_in
    with tempfile.TemporaryDirectory(prefix=".lm-", dir=work_folder.resolve()) as scratch:
        try:
            model = build(sources, tokeniser, recipe, Path(scratch))
        except MemoryError:
            raise SttError(
                "Out of memory. Lower --arpa_order, raise --arpa_prune, or give --kenlm_bins."
            ) from None
        except OSError as error:
            error.filename = error.filename or str(work_folder.resolve())
            raise
        yield model


def _built_in(
    sources: Sequence[Path], tokeniser: Tokeniser, recipe: Recipe, scratch: Path
) -> BuiltModel:
    tokens, units = _numbered_text(sources, tokeniser)
    occurrences = np.bincount(tokens)[len(MARKERS) :].tolist()
    counts = Counter(dict(zip(units, occurrences, strict=True)))
    vocabulary = _vocabulary(counts, tokeniser, recipe)
    chosen = set(vocabulary)
    with Progress("Counting n-grams", recipe.order) as progress:
        estimate = kneser_ney.estimate(
            tokens,
            [*MARKERS, *(unit.encode() for unit in units)],
            np.array([True] * len(MARKERS) + [unit in chosen for unit in units]),
            recipe.prune_counts,
            progress.update,
        )
    if estimate.fallback_orders:
        orders = ", ".join(map(str, estimate.fallback_orders))
        fault = f"The text is too small or too regular to estimate the discounts of order {orders}"
        if not recipe.discount_fallback:
            raise DataError(f"{fault}. Add --discount_fallback, or more text.")
        log.info(f"{fault}; using {kneser_ney.FALLBACK_DISCOUNTS}.")
    return BuiltModel(_write(estimate.model, recipe, scratch), vocabulary)


def _numbered_text(
    sources: Sequence[Path], tokeniser: Tokeniser
) -> tuple[kneser_ney.Numbers, list[str]]:
    """The text, and the units that its numbers stand for after the markers."""
    numbers = defaultdict[str, int](count(len(MARKERS)).__next__)
    tokens, length = array("i"), 0
    for sentence in read_sentences(sources, tokeniser):
        length += len(sentence)
        if length > BUILT_IN_LIMIT:
            raise DataError(
                f"The text has more than {BUILT_IN_LIMIT:,} {tokeniser.unit_name}s, the limit of "
                "the built-in estimator. Give --kenlm_bins, the folder of KenLM's lmplz and "
                "build_binary, or less text."
            )
        tokens.append(SENTENCE_START)
        tokens.extend(map(numbers.__getitem__, sentence))
        tokens.append(SENTENCE_END)
    return np.frombuffer(tokens, np.int32), list(numbers)


def _with_kenlm(
    sources: Sequence[Path], tokeniser: Tokeniser, recipe: Recipe, scratch: Path
) -> BuiltModel:
    for program in ("lmplz", "build_binary"):
        kenlm_programs.find_program(recipe.kenlm_bins, program)
    counts, text = Counter[str](), scratch / "text.txt"
    with text.open("w", encoding="utf-8", newline="\n") as file:
        for sentence in read_sentences(sources, tokeniser):
            counts.update(sentence)
            file.write(kenlm_programs.as_line(sentence))
    vocabulary = _vocabulary(counts, tokeniser, recipe)
    arpa = kenlm_programs.estimate_arpa(text, vocabulary, recipe)
    text.unlink()
    if " " not in vocabulary:
        return BuiltModel(kenlm_programs.build_binary(arpa, recipe), vocabulary)
    # Only our own writer can give the space its real name back.
    model, space = read_arpa(arpa), kenlm_programs.SPACE.encode()
    model = replace(
        model, vocabulary=[b" " if unit == space else unit for unit in model.vocabulary]
    )
    return BuiltModel(_write(model, recipe, scratch), vocabulary)


def _vocabulary(counts: Counter[str], tokeniser: Tokeniser, recipe: Recipe) -> list[str]:
    units = choose_vocabulary(counts, tokeniser, recipe.top_k, recipe.allowed_words)
    units = [unit for unit in units if counts[unit] > recipe.prune_counts[0]]
    if not units:
        raise DataError("--arpa_prune drops every word of this text. Start it with 0.")
    return units


def _write(model: NgramModel, recipe: Recipe, scratch: Path) -> Path:
    sizes = (f"{len(ngrams):,} {n}-grams" for n, ngrams in enumerate(model.orders, start=1))
    log.info(f"Packing {', '.join(sizes)}...")
    binary = scratch / "lm.binary"
    binary.write_bytes(write_trie(model, recipe.layout))
    return binary
