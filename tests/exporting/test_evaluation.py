import re

import jiwer
import pytest
import soundfile
import soxr

from coqui_stt_training import evaluate_export, evaluate_from_csv
from tests.runs import write_manifest
from tests.support import AN4, FIXTURES, needs_shared, write_wav


def wer_in(output):
    return float(re.search(r"^Test on .* - WER: ([\d.]+),", output, re.M)[1])


def compare(hypotheses, references):
    evaluate_from_csv.main(["--transcriptions_csv", hypotheses, "--ground_truth_csv", references])


@needs_shared
def test_evaluate_export_resamples_and_dumps(tmp_path, capsys):
    clip = AN4 / "audio/cen7-menk-b.flac"
    fast = write_wav(
        tmp_path / "48k.wav", soxr.resample(soundfile.read(clip)[0], 16e3, 48e3), 48000
    )
    manifest = write_manifest(tmp_path / "m.csv", [(clip, "one two"), (fast, "three")])
    words = ["--model", str(FIXTURES / "an4-256.tflite"), "--csv", manifest, "--proc", "2"]
    evaluate_export.main([*words, "--dump", str(tmp_path / "d"), "--n_hidden", "3"])
    output = capsys.readouterr().out
    assert (tmp_path / "d.txt").read_text() == f"{clip} one two\n{fast} three\n"
    decoded = [line.split(" ", 1)[1] for line in (tmp_path / "d.out").read_text().splitlines()]
    assert jiwer.cer(*decoded) < 0.2
    assert wer_in(output) == pytest.approx(jiwer.wer(["one two", "three"], decoded), abs=1e-6)
    assert "W Ignoring --n_hidden 3" in output

    write_manifest(manifest, [(clip, "a"), ("gone.wav", "b")])
    with pytest.raises(SystemExit):
        evaluate_export.main(words)
    assert re.search(r"^E .*m\.csv:3: .*gone\.wav", capsys.readouterr().out, re.M)


def test_csv_files_are_joined_by_name(tmp_path, capsys):
    (tmp_path / "elsewhere").mkdir()
    said = [("a.wav", "one two"), ("b.wav", "three"), ("c.wav", "four"), ("d.wav", "")]
    said = write_manifest(tmp_path / "said.csv", [*said, ("e.wav", "five six")])
    decoded = [(tmp_path / "b.wav", "three"), ("a.wav", "one too"), ("a.wav", "x"), ("c.wav", "")]
    compare(write_manifest(tmp_path / "elsewhere/output.csv", [*decoded, ("z.wav", "z")]), said)
    output = capsys.readouterr().out
    assert wer_in(output) == pytest.approx(4 / 6, abs=1e-6)
    for warning in ("no transcript: 1", "repeat a clip: 1", "lacks: 1", "no reference: 1"):
        assert warning in output


def test_csv_files_with_nothing_in_common_are_refused(tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        compare(*(write_manifest(tmp_path / f"{n}.csv", [(f"{n}.wav", "a")]) for n in "xy"))
    assert stop.value.code == 1
    assert "such as y.wav" in capsys.readouterr().out
