import pytest

from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.util.check_characters import main
from tests.support import run_module


def manifest(path, *transcripts):
    rows = "".join(f"{text},a.wav\n" for text in transcripts)
    path.write_text(f"transcript,wav_filename\n{rows}", encoding="utf-8")
    return str(path)


def test_lists_the_sorted_characters_of_all_files(tmp_path, capsys):
    main(["-csv", f"{manifest(tmp_path / 'a.csv', 'b a')},{manifest(tmp_path / 'b.csv', 'é')}"])
    heading, listed = capsys.readouterr().out.splitlines()
    assert heading.startswith("### 4 characters") and "b.csv" in heading
    assert listed == "[' ', 'a', 'b', 'é']"


def test_output_is_an_alphabet_file_in_any_locale(tmp_path):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    name = manifest(tmp_path / "a.csv", "é #1")
    result = run_module("util.check_characters", "--csv-files", name, "-alpha", env=locale)
    (tmp_path / "alphabet.txt").write_text(result.stdout, encoding="utf-8")
    assert Alphabet.from_file(tmp_path / "alphabet.txt").labels == (" ", "#", "1", "é")


def test_unicode_variants_exit_255_unless_allowed(tmp_path, capsys):
    name = manifest(tmp_path / "a.csv", "a", "aﬁ")
    with pytest.raises(SystemExit, match="255"):
        main(["-csv", name])
    assert "a.csv:3: 'ﬁ' U+FB01 LATIN SMALL LIGATURE FI" in capsys.readouterr().out
    main(["-csv", name, "-unicode"])
    assert "['a', 'ﬁ']" in capsys.readouterr().out
