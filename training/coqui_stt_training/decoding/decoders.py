"""From probabilities to text: greedily, by beam search, or within a word list."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

import coqui_stt_ctcdecoder as ctc
from coqui_stt_training.base.errors import DataError, FlagError, SttError
from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.config.decoding_flags import DecoderFlags
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.features import Floats
from coqui_stt_training.decoding.scorer import decoder_alphabet, load_scorer
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.lines import read_lines

TimedTags = list[tuple[int, int]]
"""A frame and a label for each."""


@dataclass(frozen=True)
class Decoder:
    """Called with the probabilities of some clips, it gives their texts."""

    alphabet: Alphabet
    labels: Callable[[Sequence[Floats]], list[list[int]]]
    only_words: set[str] | None = None

    def __call__(self, clips: Sequence[Floats]) -> list[str]:
        texts = map(self.alphabet.decode, self.labels(clips))
        if (words := self.only_words) is None:
            return list(texts)
        return [" ".join(word for word in text.split() if word in words) for text in texts]

    def join(self, texts: Sequence[str]) -> str:
        """The texts of one clip's windows, as one."""
        if len(texts) == 1:
            return texts[0]
        return self.alphabet.word_separator.join(text.strip() for text in texts if text.strip())


def beam_for_tests(config: SttConfig) -> int:
    return config.beam_width if config.is_set("beam_width") else config.export_beam_width


def make_decoder(config: DecoderFlags, alphabet: Alphabet, beam: int, lexicon: bool) -> Decoder:
    """With `lexicon`, only the words of --vocab_file are written."""
    if lexicon and not (config.scorer_path and config.vocab_file):
        raise FlagError("Decoding within a word list needs both --scorer_path and --vocab_file.")
    if not config.scorer_path:
        return beam_decoder(config, alphabet, beam, None) if beam > 1 else greedy_decoder(alphabet)
    scorer = load_scorer(config, alphabet)
    if lexicon:
        words = _read_words(config.vocab_file, alphabet)
        scorer.fill_dictionary(words.difference(alphabet.tags))
    decoder = beam_decoder(config, alphabet, beam, scorer)
    # A search may end inside a word.
    return replace(decoder, only_words=words) if lexicon and not scorer.is_utf8_mode() else decoder


def best_path(winners: NDArray[np.intp], blank: int) -> tuple[list[int], list[int]]:
    """The labels that the winning class of each frame spells, and the first frame of each."""
    frames = np.flatnonzero((np.diff(winners, prepend=-1) != 0) & (winners != blank))
    return winners[frames].tolist(), frames.tolist()


def greedy_decoder(alphabet: Alphabet) -> Decoder:
    return Decoder(
        alphabet,
        lambda clips: [best_path(clip.argmax(axis=1), alphabet.blank)[0] for clip in clips],
    )


def beam_decoder(
    config: DecoderFlags, alphabet: Alphabet, beam: int, scorer: ctc.Scorer | None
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
        hidden = [_hide_tags(clip, alphabet) for clip in clips]
        return [
            _restore_tags(result.tokens, result.timesteps, tags, alphabet)
            for result, (_, tags) in zip(search([clip for clip, _ in hidden]), hidden, strict=True)
        ]

    return Decoder(alphabet, decode)


def _read_words(path: str, alphabet: Alphabet) -> set[str]:
    listed = {word for line in read_lines(path) for word in line.split()}
    words = {alphabet.spell(word) for word in listed if not alphabet.unknown_characters(word)}
    if not words:
        raise DataError(f"{path} has no word that the model can spell. List one on each line.")
    return words


def _hide_tags(clip: Floats, alphabet: Alphabet) -> tuple[Floats, TimedTags]:
    """The clip with silence in place of its tags, and of the spaces that they leave over."""
    winners = clip.argmax(axis=1)
    labels, frames = best_path(winners, alphabet.blank)
    silence = np.arange(clip.shape[1]) == alphabet.blank
    hidden, tags, after_word = clip.copy(), [], False
    for label, start, stop in zip(labels, frames, [*frames[1:], len(clip)], strict=False):
        text = alphabet.labels[label]
        if text in alphabet.tags:
            tags.append((start, label))
        elif text != " " or after_word or not tags:
            after_word = text != " "
            continue
        hidden[start:stop][winners[start:stop] == label] = silence
    return hidden, tags


def _restore_tags(
    labels: list[int], frames: Sequence[int], tags: TimedTags, alphabet: Alphabet
) -> list[int]:
    """Each tag becomes a word of its own, before the first word that starts after it."""
    if not tags:
        return labels
    space = [alphabet.labels.index(space) for space in alphabet.word_separator]
    words = [(frame, [label]) for frame, label in tags]
    words += [(frames[first], labels[first:stop]) for first, stop in alphabet.word_spans(labels)]
    words.sort(key=lambda word: word[0])
    return [label for _, word in words for label in space + word][1:]
