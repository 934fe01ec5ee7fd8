import json

from coqui_stt_training.alignment.timestamps import Interval
from coqui_stt_training.transcription.formats import FORMATS, Utterance


def written(name, *words):
    utterances = [Utterance(0, 0.5, "", []), Utterance(1, 2, "text", list(words))]
    return "".join(FORMATS[name](utterances))


def test_text_stays_text_and_hours_count():
    word = Interval("<b>&-->", 3599.9996, 3661.5)
    assert written("srt", word) == "1\n01:00:00,000 --> 01:01:01,500\n‹b›&--›\n\n"
    assert written("vtt", word) == (
        "WEBVTT\n\n01:00:00.000 --> 01:01:01.500\n&lt;b&gt;&amp;--&gt;\n\n"
    )


def test_long_speech_becomes_short_cues():
    words = [Interval(f"word{n}", n / 3, (n + 1) / 3) for n in range(90)]
    cues = [cue.split("\n")[2:] for cue in written("srt", *words).strip().split("\n\n")]
    assert all(len(lines) <= 2 and max(map(len, lines)) <= 42 for lines in cues)
    assert " ".join(line for lines in cues for line in lines).split() == [w.text for w in words]


def test_no_speech_is_still_valid_json():
    assert json.loads("".join(FORMATS["tlog"]([]))) == []
    assert json.loads("".join(FORMATS["json"]([])))["segments"] == []
