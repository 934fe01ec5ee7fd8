"""A finished run goes on for a larger --max_time, and every run ends with a verdict."""

import shlex
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from coqui_stt_training.checkpoints.verdict import read_verdict
from coqui_stt_training.cli import train as train_command
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.planning import adaptation, plan
from coqui_stt_training.stages import verdict
from coqui_stt_training.training.schedule import Schedule
from tests.formats.make_files import CLIP, WORDS
from tests.pretrained import tiny
from tests.runs import after_each_step, as_arguments, train, without, write_manifest
from tests.support import ROOT

RELEASE = ROOT / "tests" / "formats" / "2.0"


@pytest.fixture
def steps(monkeypatch):
    """The steps that have been taken. Each takes ten minutes of the clock."""
    clock, taken = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 600 * len(taken))
    with after_each_step(taken.append):
        yield taken


@pytest.fixture
def adapting(flags, monkeypatch):
    monkeypatch.setattr(adaptation, "_HEAD_WIDTH", 16)
    monkeypatch.setattr(adaptation, "_HEAD_BLOCKS", 1)
    timed = {"max_time": "30m", "stall_secs": 0, "checkpoint_secs": 0, "trackers": []}
    return without(flags, "n_hidden", "epochs") | timed | {"pretrained_model": str(tiny.W2V_BERT)}


def test_a_larger_max_time_adds_the_difference_without_the_frozen_layers(
    adapting, steps, monkeypatch, capsys
):
    train(adapting)
    first = len(steps)
    with monkeypatch.context() as patch:
        patch.delattr(CachedLayers, "parts_of")
        train(adapting, max_time="50m")
    assert "An earlier run trained for 30m. This one adds 0:20:00" in capsys.readouterr().out
    assert len(steps) == 2 * first - 1
    assert train(adapting, max_time="50m").steps == len(steps) == 2 * first - 1
    assert "Give a larger --max_time" in capsys.readouterr().out


def test_another_learning_rate_gets_the_whole_time_again(adapting, steps):
    train(adapting)
    first = len(steps)
    train(adapting, learning_rate=1e-4)
    assert len(steps) == 2 * first


def test_new_speech_gets_the_whole_time_again(adapting, steps):
    train(adapting)
    first = len(steps)
    train(adapting, train_files=adapting["train_files"] + adapting.pop("test_files"))
    assert len(steps) == 2 * first


def test_the_curve_marks_the_stages_the_best_model_and_the_last_values(
    adapting, steps, monkeypatch
):
    monkeypatch.setattr(plan, "_head_epochs", lambda _: 1)
    result = train(adapting, max_time="1h")
    folder = Path(adapting["checkpoint_dir"])
    texts = {
        text.strip()
        for text in ElementTree.parse(folder / "learning_curve.svg").getroot().itertext()
    }
    (best,) = folder.glob("best_dev-*.index")
    last = f"CER: {result.last_dev.cer:.1%} at the end"
    assert {"head", "lora", f"best model: step {best.stem.split('-')[1]}", last} <= texts
    assert read_verdict(folder).base_model.startswith("a local model")


def test_a_model_that_learnt_nothing_is_called_that(flags, capsys):
    train_command.main(as_arguments(flags | {"beam_width": 1}))
    *_, first, test, _, advice, command = capsys.readouterr().out.splitlines()
    assert "has learnt nothing usable" in first and "test.csv" in test
    assert "a pretrained model" in advice and "--pretrained_model facebook/w2v-bert-2.0" in command


@pytest.mark.parametrize(
    ("cers", "is_improving"),
    [([0.5, 0.4, 0.3], True), ([0.5, 0.3, 0.3], False), ([0.5, 0.1, 0], False)],
)
def test_more_time_is_advised_only_while_errors_are_left_to_lose(cers, is_improving, monkeypatch):
    rows = [{"role": "dev", "cer": cer} for cer in cers]
    monkeypatch.setattr(verdict, "history_of", lambda *_: rows)
    assert verdict._is_improving(Path(), {}) is is_improving


def test_a_run_that_ended_on_a_stall_is_not_called_improving(adapting, steps, monkeypatch):
    # A long first stage fills two thirds of the history, so the last third always looks better.
    rows = [{"role": "dev", "cer": cer} for cer in (0.5, 0.4, 0.4, 0.4, 0.3, 0.3)]
    monkeypatch.setattr(verdict, "history_of", lambda *_: rows)
    monkeypatch.setattr(
        Schedule, "end_if_stalled", lambda _, state, best: setattr(state, "stalled_at", 1)
    )
    train(adapting, max_time="1h", adaptation="head")
    lines = read_verdict(Path(adapting["checkpoint_dir"])).lines
    assert "It was no longer improving when training ended." in lines


def test_the_verdict_gives_the_dev_errors_and_a_command_that_runs(tmp_path, capsys):
    rows = write_manifest(
        tmp_path / "a.csv", [(RELEASE / CLIP, WORDS), (RELEASE / CLIP, "eight stop stop")]
    )
    flags = {"train_files": rows, "dev_files": rows, "epochs": 1, "learning_rate": 1e-9}
    flags |= {"load_checkpoint_dir": RELEASE / "deepspeech", "save_checkpoint_dir": tmp_path / "m"}
    result = train(flags, skip_batch_test=True)
    # The model knows the clip by heart, so one of the six words is wrong.
    assert "17 words in 100 are wrong" in result.verdict[0]
    assert read_verdict(result.final_model).lines == result.verdict
    assert str(tmp_path) not in "".join(result.verdict)
    train_command.main(shlex.split(result.next_command.replace("\\", "/"))[3:])
    assert "17 words in 100 are wrong" in capsys.readouterr().out
