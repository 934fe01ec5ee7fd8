"""A damaged file is refused or decodes, and never crashes. The sanitizers run this longer."""

import gzip
import math
import os
import random
import struct

import numpy as np
import pytest

import coqui_stt_ctcdecoder as ctc
from coqui_stt_ctcdecoder import _native
from tests.ctcdecode.helpers import DATA, ENGLISH, SENTENCES, WORDS, mumbled

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
TRIES = ["trie", "quantised", "array", "quantised-array-words"]
FRAMES = mumbled("the cat sat on a mat", 0)
EXTREMES = [
    *(struct.pack("<Q", value) for value in (0, 1, 2**31, 2**32 - 1, 2**47, 2**63, 2**64 - 1)),
    *(struct.pack("<f", value) for value in (math.nan, math.inf, -math.inf, 3e38, -0.0)),
]


def damage(data, generator):
    """Half of the blows fall just after the start of a header, where the sizes are."""
    damaged = bytearray(data)
    headers = [max(data.find(mark), 0) for mark in (b"\xc0\x3f", b"EIRT", b"ALPHABET", b"ngram")]
    for _ in range(generator.choice([1, 1, 2, 8, 60])):
        near_header = generator.choice(headers) + generator.randrange(-8, 120)
        at = generator.choice([near_header, generator.randrange(len(data))]) % len(data)
        blow = generator.choice([generator.randbytes(1), generator.choice(EXTREMES)])
        damaged[at : at + len(blow)] = blow
    return bytes(damaged[: generator.randrange(len(data))] if generator.random() < 0.1 else damaged)


def package_of(name, folder):
    scorer, bytes_mode = ctc.Scorer(), name == "bytes"
    scorer.load_lm_filepath(DATA / f"{'trie' if bytes_mode else name}.binary")
    scorer.set_alphabet(ctc.UTF8Alphabet() if bytes_mode else ENGLISH)
    scorer.set_utf8_mode(bytes_mode)
    scorer.fill_dictionary(WORDS)
    scorer.open_vocabulary = False  # This adds the record of its tuning.
    scorer.save(folder / "whole")
    return (folder / "whole").read_bytes()


@pytest.mark.parametrize("name", [*TRIES, "old", "bytes", "arpa", "arpa.gz"])
def test_a_damaged_file_is_refused_or_decodes(tmp_path, name):
    if name.startswith("arpa"):
        data = (DATA / "pruned.arpa").read_bytes()
        data = gzip.compress(data, mtime=0) if name.endswith("gz") else data
    elif name == "old":
        data = package_of("trie", tmp_path).rpartition(b"ALPHABET")[0]
    else:
        data = package_of(name, tmp_path)
    alphabet = ctc.UTF8Alphabet() if name == "bytes" else ENGLISH
    frames = mumbled("a cat", 0, alphabet) if name == "bytes" else FRAMES
    generator, path, refused = random.Random(name), tmp_path / "damaged", 0
    for number in range(ROUNDS):
        path.unlink(missing_ok=True)
        path.write_bytes(damage(data, generator))
        try:
            scorer = ctc.Scorer(None, None, path, alphabet)
        except ctc.ScorerError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            # Only a few: the spelling model of a dictionary with a cycle takes a second.
            scorer.open_vocabulary = number < 40
            (best,) = ctc.ctc_beam_search_decoder(frames, alphabet, 20, scorer=scorer)
            assert math.isfinite(best.confidence)
    assert refused > 0


@pytest.mark.parametrize("name", TRIES)
def test_look_ups_stay_inside_a_damaged_trie(name):
    """AddressSanitizer sees a stray read beside a heap block, and not beside a mapped file."""
    data, generator, loaded = (DATA / f"{name}.binary").read_bytes(), random.Random(name), 0
    sentences = [[word.encode() for word in sentence] for sentence in SENTENCES]
    for _ in range(4 * ROUNDS):
        try:
            model = _native.TrieModel(np.frombuffer(damage(data, generator), np.uint8).copy().data)
        except _native.FormatError:
            continue
        loaded += 1
        assert all(-1000 <= model.log_probability(words, True) <= 0 for words in sentences)
    assert loaded > 0


def test_extreme_frames_and_settings_give_ordered_finite_results(scorer):
    generator, values = random.Random(0), [0, 0, 0, 1e-45, 1e-38, 1e-20, 0.25, 0.25, 1]
    for _ in range(ROUNDS):
        frames = np.reshape(generator.choices(values, k=29 * 12), (12, 29))
        frames[generator.randrange(12)] = generator.choice(values)
        scorer.reset_params(*generator.choices([0, 1, -1, 500, -500, 1e30, -1e30], k=2))
        beam_size = generator.choice([1, 2, 3, 17, 200])
        results = ctc.ctc_beam_search_decoder(
            frames,
            ENGLISH,
            beam_size,
            generator.choice([1, 0.5, 1e-9]),
            generator.choice([1, 3, 10**12]),
            generator.choice([scorer, None]),
            num_results=generator.choice([1, 10**12]),
            beam_threshold=generator.choice([1e-300, 1, 18, 1e300, math.inf]),
        )
        confidences = [result.confidence for result in results]
        assert 1 <= len(results) <= beam_size
        assert np.isfinite(confidences).all()
        assert confidences == sorted(confidences, reverse=True)
