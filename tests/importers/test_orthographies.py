"""What the importers do to a language's spelling, and what they say about it."""

from hypothesis import given
from hypothesis import strategies as st

from coqui_stt_training.importers.readers import common_voice, kaldi, text_folder
from coqui_stt_training.text.changes import word_pairs
from tests.importers.helpers import audio, column, failure, lay_out, run, skipped

WAV = audio()
SPELLINGS = ["ka:lu ma:ta", "!xóõ", "t·a ga·wa", "maSa taNa", "ma7a ta55", "ka=lu", "ja [lacht]"]


def as_common_voice(folder, texts):
    table = "path\tsentence\n" + "".join(f"{n}.wav\t{text}\n" for n, text in enumerate(texts))
    clips = {f"clips/{n}.wav": WAV for n in range(len(texts))}
    return lay_out(folder, clips | {"train.tsv": table, "validated.tsv": table})


def test_a_plain_folder_keeps_its_spelling(tmp_path, capsys):
    lay_out(tmp_path, {f"{n}.txt": f"{text}." for n, text in enumerate(SPELLINGS)})
    run(text_folder, lay_out(tmp_path, {f"{n}.wav": WAV for n in range(7)}))
    assert column(tmp_path / "all.csv") == SPELLINGS
    output = capsys.readouterr().out
    assert "'.' U+002E FULL STOP: 7 times, such as 'ma:ta.' to 'ma:ta'" in output
    assert output.count("U+") == 1 and "W " not in output
    run(text_folder, tmp_path, "--word_marks", "remove")
    assert column(tmp_path / "all.csv") == ["ka lu ma ta", "xóõ", "ta gawa", "masa tana"]


def test_common_voice_is_cleaned_as_in_coqui_and_says_what_that_did(tmp_path, capsys):
    texts = ["Ka:lu - ka:lu ma:ta", "t·a ta, Ta", "maSa masa", "ma7a"]
    manifest = as_common_voice(tmp_path, texts) / "clips/train.csv"
    run(common_voice, tmp_path)
    assert column(manifest) == ["ka lu ka lu ma ta", "ta ta ta", "masa masa"]
    assert skipped(manifest) == [(5, "digits")]
    output = capsys.readouterr().out
    for expected in (
        "':' U+003A COLON: 3 times, such as 'Ka:lu' to 'ka lu'",
        "'-' U+002D HYPHEN-MINUS: 1 time, such as '-' to ''",
        "Lower-cased: K 1 ('Ka:lu'), T 1 ('Ta'), S 1 ('maSa')",
        "W Cleaning split words in 3 cases",
        "words in 2 cases, such as 't·a' and 'ta,' as 'ta'; 'maSa' and 'masa' as 'masa'.",
    ):
        assert expected in output
    for flags in (["--keep_characters", ":·S7"], ["--word_marks", "keep"]):
        run(common_voice, tmp_path, *flags)
        assert column(manifest) == ["ka:lu ka:lu ma:ta", "t·a ta ta", "maSa masa", "ma7a"]
        assert "W " not in capsys.readouterr().out
        assert "Remove one" in failure(capsys, common_voice, tmp_path, *flags, "--no_clean", code=2)


def test_folding_to_ascii_is_reported_and_spares_the_characters_to_keep(tmp_path, capsys):
    as_common_voice(tmp_path, ["où ou año"])
    run(common_voice, tmp_path, "--normalize", "--keep_characters", "n\u0303")
    assert column(tmp_path / "clips/train.csv") == ["ou ou año"]
    assert "'où' and 'ou' as 'ou'" in capsys.readouterr().out


def test_kaldis_noise_tags_are_reported(tmp_path, capsys):
    files = {"a.wav": WAV, "wav.scp": "a a.wav\n", "text": "a [noise] no [lacht]\n"}
    run(kaldi, lay_out(tmp_path / "x", files))
    assert column(tmp_path / "x/x.csv") == ["no [lacht]"]
    assert "1 time, such as '[noise]' to ''" in capsys.readouterr().out
    run(kaldi, tmp_path / "x", "--keep_characters", "[]")
    assert column(tmp_path / "x/x.csv") == ["[noise] no [lacht]"]


@given(st.text("abİ :-\n", max_size=12), st.text("abc ", max_size=12))
def test_words_pair_up_whatever_a_validator_returns(before, after):
    words, results = zip(*word_pairs(before, after), strict=True)
    assert " ".join(words).split() == before.split()
    assert "".join(results).replace(" ", "") == after.replace(" ", "")
