import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from coqui_stt_training.alignment import forced_alignment
from coqui_stt_training.alignment.cutting import choose_clips
from coqui_stt_training.alignment.formats import Alignment, alignment_text, output_paths
from coqui_stt_training.alignment.timestamps import time_words
from coqui_stt_training.alignment.transcript import Script, Speller
from coqui_stt_training.decoding.viterbi import Target, viterbi
from coqui_stt_training.text.alphabet import Alphabet
from tests.inference.oracle import LETTERS, frames_of, spoken
from tests.support import with_peak_memory


def aligned(lines, frames, alphabet=LETTERS):
    script = Script.from_lines(lines, Speller(alphabet))
    ctc_path = forced_alignment.force_align(frames, script.loose_target())
    words = time_words(script, frames, ctc_path, alphabet, 0.1)
    return Alignment("a b.wav", 0.0, round(frames.edges[-1], 3), script, words), ctc_path


def words_of(alignment):
    return [word.interval for word in alignment.words]


def spans(intervals):
    return [interval[:3] for interval in intervals]


def random_words(count, seed=0):
    generator = np.random.default_rng(seed)
    return ["".join(generator.choice(list("abcdefghij"), 4)) for _ in range(count)]


@given(st.lists(st.integers(0, 1), max_size=4), st.integers(1, 5), st.integers(0, 99))
def test_viterbi_finds_the_best_of_all_paths(labels, frames, seed):
    logs = np.log(np.random.default_rng(seed).dirichlet([1, 1, 1], frames))
    scores = [
        logs[np.arange(frames), path].sum()
        for path in itertools.product(range(3), repeat=frames)
        if [label for label, _ in itertools.groupby(path) if label != 2] == labels
    ]
    ctc_path = viterbi(logs, Target.exactly(labels))
    assert (ctc_path.stops > ctc_path.starts).tolist() == [bool(scores)] * len(labels)
    assert ctc_path.scores.sum() == pytest.approx(max(scores, default=0), abs=1e-4)


def test_words_characters_and_pauses_as_praatio_reads_them(tmp_path):
    alphabet = Alphabet((" ", "é", '"', "b", "[noise]"))
    frames = frames_of(spoken('_é" bb_ [noise]_', alphabet), alphabet)
    alignment, _ = aligned(['É", bb [noise].'], frames, alphabet)
    for path, suffix in output_paths(tmp_path / "a.1", ["textgrid", "ctm"]).items():
        path.write_text("".join(alignment_text(alignment, path, suffix)), "utf-8")
    grid = textgrid.openTextgrid(str(tmp_path / "a.1.TextGrid"), True, reportingMode="error")
    assert [tuple(entry) for entry in grid.getTier("words").entries] == [
        *[(0, 0.2, ""), (0.2, 0.29, 'é"'), (0.29, 0.38, "bb")],
        *[(0.38, 0.64, ""), (0.64, 0.66, "[noise]"), (0.66, 0.88, "")],
    ]
    characters = [entry.label for entry in grid.getTier("characters").entries]
    assert characters == ["", "é", '"', "b", "b", "", "[noise]", ""]
    assert (tmp_path / "a.1.ctm").read_text("utf-8").split("\n")[1] == "a_b 1 0.290 0.090 bb 1.000"
    assert len((tmp_path / "a.1.characters.ctm").read_text("utf-8").splitlines()) == 5


@pytest.mark.parametrize(
    ("alphabet", "starts"),
    [
        (Alphabet.for_bytes(), [0, 0.04, 0.16]),
        (Alphabet((" ", "a", "한", "b")).with_pieces(["a한"]), [0, 0.02, 0.04]),
        (Alphabet(("a", "한", "b")), [0, 0.04, 0.08]),
    ],
)
def test_characters_whatever_the_labels(alphabet, starts):
    alignment, _ = aligned(["a한b"], frames_of(spoken("a한b", alphabet), alphabet), alphabet)
    characters = alignment.characters
    assert [(one.text, one.start) for one in characters] == list(zip("a한b", starts, strict=True))


def test_a_word_takes_the_sound_around_it_and_no_silence():
    frames = frames_of(spoken("_a_ b_c"))
    is_loud = np.isin(np.arange(len(frames)), [*range(7, 14), *range(28, 35)])
    alignment, _ = aligned(["a bc"], replace(frames, is_loud=is_loud))
    assert spans(words_of(alignment)) == [("a", 0.14, 0.28), ("bc", 0.56, 0.7)]


def test_extra_speech_and_unspoken_sentences_move_no_word():
    frames = frames_of(spoken("welcome _one two _um three"))
    alignment, _ = aligned(["One, two! Never said at all.", "three 3 [laugh]"], frames)
    assert spans(words_of(alignment)) == [
        *[("one", 0.52, 0.65), ("two", 0.65, 0.78), ("three", 1.16, 1.34)]
    ]
    assert " ".join(word.text for word in alignment.unaligned) == "never said at all 3 [laugh]"


def test_an_untranscribed_sentence_draws_no_word_from_its_neighbours():
    probabilities = spoken("one ten _here are ten or six words more _six two")
    # The model hesitates over the right words, and is sure of their copies.
    for word in (slice(8, 14), slice(-14, -8)):
        probabilities[word] = 0.05 * probabilities[word] + 0.95 * spoken("_")[:6]
    alignment, _ = aligned(["one ten", "six two"], frames_of(probabilities))
    end = len(probabilities) / 50
    assert [word.start for word in words_of(alignment)] == pytest.approx(
        [0, 0.15, end - 0.28, end - 0.14], abs=0.03
    )


@pytest.mark.parametrize("sign", ["7", *"&%@#§‰＆٪+=€"])
def test_a_spoken_sign_is_treated_as_a_numeral(sign):
    script = Script.from_lines([f"One, {sign} two; “a{sign}b”, * three."], Speller(LETTERS))
    assert [word.text for word in script.unspellable] == [sign, f"a{sign}b"]
    assert LETTERS.decode(script.labels) == "one two three "
    speller = Speller(Alphabet((" ", "a", sign)))
    assert list(speller.split(f"A{sign},")) == [(f"a{sign}", [1, 2])]


@pytest.mark.parametrize("has_anchors", [True, False])
def test_pieces_give_what_one_search_gives(monkeypatch, tmp_path, has_anchors):
    words = random_words(150)
    probabilities = spoken(" ".join(words[:50]) + "___ " + " ".join(words[50:]))
    if not has_anchors:
        probabilities[:, LETTERS.encode("z")] = 2 * probabilities[:, 1:-1].max(axis=1)[:, None]
    whole, _ = aligned([" ".join(words)], frames_of(probabilities))
    monkeypatch.setattr(forced_alignment, "USUAL_CELLS", 20_000)
    monkeypatch.setattr(forced_alignment, "MOST_CELLS", 200_000)
    with (tmp_path / "spill").open("w+b") as spill:
        pieces, _ = aligned([" ".join(words)], frames_of(probabilities, spill=spill))
    assert len(whole.words) == 150
    assert pieces.words == whole.words


def test_memory_is_far_below_frames_times_labels(monkeypatch):
    monkeypatch.setattr(forced_alignment, "USUAL_CELLS", 200_000)
    labels = LETTERS.encode(text := " ".join(random_words(1000)))
    frames = frames_of(spoken(text))
    ctc_path, peak = with_peak_memory(
        lambda: forced_alignment.force_align(frames, Target.exactly(labels))
    )
    assert ctc_path.starts.tolist() == list(range(0, 2 * len(labels), 2))
    assert peak < len(frames) * len(labels) / 10


def test_times_move_back_by_the_models_lag():
    early, late = (frames_of(spoken("__a__"), lag=lag) for lag in (0.16, 0))
    first, second = (aligned(["a"], frames)[0].words[0].interval for frames in (early, late))
    assert (first.start, first.end) == pytest.approx((second.start - 0.16, second.end - 0.16))


def test_clips_end_at_pauses_and_doubtful_ones_are_marked():
    frames = frames_of(spoken("_one two _three ten _four five __six seven eight _nine oops_"))
    lines = ["One two. Three 10.", "Four five six seven eight.", "nine zzzz"]
    alignment, ctc_path = aligned(lines, frames)
    clips = list(choose_clips(alignment, frames, ctc_path, 1.2))
    texts = ["one two", "three ten", "four five", "six seven eight", "nine zzzz"]
    assert [clip.text for clip in clips] == texts
    assert [clip.confidence > 0.2 for clip in clips] == [True, True, True, True, False]
    assert [clip.written for clip in clips] == ["", "three 10", "", "", ""]
    assert all(left.end <= right.start for left, right in itertools.pairwise(clips))


@given(st.lists(st.text("aB '’-.[]<>5\u0301\t"), max_size=3))
def test_any_text_becomes_words_that_its_labels_spell(lines):
    script = Script.from_lines(lines, Speller(LETTERS))
    words = [word for word in script.words if word not in script.unspellable]
    assert LETTERS.decode(script.labels) == "".join(f"{word.text} " for word in words)
    assert all(LETTERS.decode(script.labels[w.first : w.stop]) == w.text for w in words)
