"""From probabilities to text: greedily, by beam search, or within a word list."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import coqui_stt_ctcdecoder as ctc
from coqui_stt_training.base.errors import DataError, FlagError, SttError
from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.features import Floats
from coqui_stt_training.decoding.greedy import best_path, hide_tags, restore_tags
from coqui_stt_training.decoding.scorer import decoder_alphabet, load_scorer
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.lines import read_lines


@dataclass(frozen=True)
class Decoder:
    """Called with the probabilities of some clips, it gives their texts."""

    alphabet: Alphabet
    labels: Callable[[Sequence[Floats]], list[list[int]]]
    only_words: frozenset[str] | None = None

    def __call__(self, clips: Sequence[Floats]) -> list[str]:
        texts = map(self.alphabet.decode, self.labels(clips))
        if (words := self.only_words) is None:
            return list(texts)
        return [" ".join(word for word in text.split() if word in words) for text in texts]

    def join(self, texts: Sequence[str]) -> str:
        """The texts of one clip's windows, as one."""
        if len(texts) == 1:
            return texts[0]
        space = "" if self.alphabet.unknown_characters(" ") else " "
        return space.join(text.strip() for text in texts if text.strip())


def beam_for_tests(config: SttConfig) -> int:
    return config.beam_width if config.is_set("beam_width") else config.export_beam_width


def make_decoder(config: SttConfig, alphabet: Alphabet, beam: int, lexicon: bool) -> Decoder:
    """With `lexicon`, only the words of --vocab_file are written."""
    if lexicon:
        return _lexicon_decoder(config, alphabet, beam)
    scorer = load_scorer(config, alphabet) if config.scorer_path else None
    if scorer is None and beam == 1:
        return greedy_decoder(alphabet)
    return beam_decoder(config, alphabet, beam, scorer)


def greedy_decoder(alphabet: Alphabet) -> Decoder:
    return Decoder(
        alphabet,
        lambda clips: [best_path(clip.argmax(axis=1), alphabet.blank)[0] for clip in clips],
    )


def beam_decoder(
    config: SttConfig, alphabet: Alphabet, beam: int, scorer: ctc.Scorer | None
) -> Decoder:
    labels, threads = decoder_alphabet(alphabet), usable_cores()
    # Coqui STT's default cap never applied on its own, so large alphabets do not meet it here.
    applies = config.is_set("cutoff_top_n") or config.cutoff_prob < 1
    top_n = config.cutoff_top_n if applies else alphabet.size + 1
    threshold = ctc.DEFAULT_BEAM_THRESHOLD if config.beam_threshold < 0 else config.beam_threshold

    def search(clips: Sequence[Floats]) -> list[ctc.DecodeResult]:
        if not all(np.isfinite(clip).all() for clip in clips):
            raise SttError("The model's outputs are not finite. Use an earlier checkpoint.")
        results = ctc.ctc_beam_search_decoder_batch(
            clips,
            [len(clip) for clip in clips],
            labels,
            beam,
            threads,
            cutoff_prob=config.cutoff_prob,
            cutoff_top_n=top_n,
            scorer=scorer,
            beam_threshold=threshold or math.inf,
        )
        return [best[0] if best else ctc.DecodeResult(0.0, "", [], []) for best in results]

    def decode(clips: Sequence[Floats]) -> list[list[int]]:
        if scorer is None or not alphabet.tags:
            return [result.tokens for result in search(clips)]
        # A language model knows no tags, and would make words of those sounds.
        hidden = [hide_tags(clip, alphabet) for clip in clips]
        return [
            restore_tags(result.tokens, result.timesteps, tags, alphabet)
            for result, (_, tags) in zip(search([clip for clip, _ in hidden]), hidden, strict=True)
        ]

    return Decoder(alphabet, decode)


def _lexicon_decoder(config: SttConfig, alphabet: Alphabet, beam: int) -> Decoder:
    if not config.scorer_path or not config.vocab_file:
        raise FlagError("Decoding within a word list needs both --scorer_path and --vocab_file.")
    scorer = load_scorer(config, alphabet)
    listed = {word for line in read_lines(config.vocab_file) for word in line.split()}
    words = {alphabet.spell(word) for word in listed if not alphabet.unknown_characters(word)}
    if not words:
        raise DataError(
            f"{config.vocab_file} has no word that the model can spell. List one on each line."
        )
    scorer.fill_dictionary(words.difference(alphabet.tags))
    search = beam_decoder(config, alphabet, beam, scorer)
    if scorer.is_utf8_mode():
        return search
    # A search may end inside a word.
    return Decoder(alphabet, search.labels, frozenset(words))
