"""A scorer of characters, with a model that writes sub-word pieces too."""

import math

import numpy as np
import pytest

import coqui_stt_ctcdecoder as ctc
from tests.ctcdecode.helpers import DATA

LETTERS = [" ", *"abcdefghijklmnopqrstuvwxyz"]


def frames(units, labels):
    path = [column for unit in units for column in (labels.index(unit), len(labels))]
    return np.eye(len(labels) + 1, dtype=np.float32)[path]


@pytest.fixture
def words():
    return (DATA / "corpus.txt").read_text("utf-8").splitlines()[0].split()


@pytest.mark.parametrize("scorer_knows_pieces", [False, True])
def test_pieces_score_as_their_characters_do(words, tmp_path, scorer_knows_pieces):
    pieces = sorted({word[:n] for word in words for n in (2, 3) if len(word) >= n})
    plain, extended = (ctc.Alphabet.from_labels(one) for one in (LETTERS, LETTERS + pieces))
    ctc.Scorer(1, 1, DATA / "full.arpa", plain).save(tmp_path / "x.scorer")
    scorer = ctc.Scorer(1, 1, tmp_path / "x.scorer", extended if scorer_knows_pieces else plain)

    def best(units, labels, alphabet):
        options = {"scorer": scorer, "cutoff_top_n": 99, "beam_threshold": math.inf}
        return ctc.ctc_beam_search_decoder(frames(units, labels), alphabet, 8, **options)[0]

    units = [unit for word in words for unit in (word[:3], *word[3:], " ")]
    by_pieces = best(units, LETTERS + pieces, extended)
    by_letters = best("".join(units), LETTERS, plain)
    assert by_pieces.transcript == by_letters.transcript == "".join(units)
    assert by_pieces.confidence == pytest.approx(by_letters.confidence)


def test_a_piece_that_leaves_the_dictionary_loses(words):
    labels = [*LETTERS, "qq", words[0]]
    alphabet = ctc.Alphabet.from_labels(labels)
    scorer = ctc.Scorer(0, 0, DATA / "full.arpa", alphabet)
    mixed = 0.9 * frames(["qq"], labels) + 0.1 * frames([words[0]], labels)
    assert ctc.ctc_beam_search_decoder(mixed, alphabet, 8, scorer=scorer)[0].transcript == words[0]


@pytest.mark.parametrize("kept", [0, 1, 3])
def test_pieces_that_start_with_a_space_score_as_their_characters_do(words, kept):
    """With `kept` 0 the space is a label of its own, before the first word too."""
    labels = LETTERS + sorted({f" {word[:n]}" for word in words for n in (1, 3)})
    plain, extended = (ctc.Alphabet.from_labels(one) for one in (LETTERS, labels))
    scorer = ctc.Scorer(1, 1, DATA / "full.arpa", plain)
    options = {"scorer": scorer, "cutoff_top_n": 99, "beam_threshold": math.inf}
    units = [unit for word in words for unit in (f" {word[:kept]}", *word[kept:])]
    (by_pieces,) = ctc.ctc_beam_search_decoder(frames(units, labels), extended, 8, **options)
    text = " ".join(words)
    (by_letters,) = ctc.ctc_beam_search_decoder(frames(text, LETTERS), plain, 8, **options)
    assert by_pieces.transcript == by_letters.transcript == text
    assert by_pieces.confidence == pytest.approx(by_letters.confidence)
