"""A stage fits its time and its disk, and ends once the dev set has stopped improving."""

import json
import shutil
import time
from pathlib import Path

import pytest

from coqui_stt_training.auditing.run import prepare
from coqui_stt_training.config.settings import make_config
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.planning import adaptation, plan
from coqui_stt_training.training import caching
from coqui_stt_training.training.schedule import Schedule
from coqui_stt_training.training.state import RunState
from tests.pretrained import tiny
from tests.runs import after_each_step, stop_in_step, train, without


@pytest.fixture
def flags(flags, monkeypatch):
    monkeypatch.setattr(adaptation, "_HEAD_WIDTH", 8)
    monkeypatch.setattr(adaptation, "_HEAD_BLOCKS", 1)
    quick = {"stall_secs": 0, "checkpoint_secs": 0, "trackers": [], "scorer_path": "none"}
    return without(flags, "n_hidden", "epochs") | quick | {"pretrained_model": str(tiny.W2V_BERT)}


@pytest.fixture
def encoded(monkeypatch):
    clips, encode = [], CachedLayers.parts_of
    monkeypatch.setattr(CachedLayers, "parts_of", lambda *a: clips.extend(a[1]) or encode(*a))
    return clips


def rows_trained_on(flags):
    runs = Path(flags["checkpoint_dir"], "runs.jsonl").read_text().splitlines()
    return [json.loads(line)["data"]["train_rows"] for line in runs]


def test_the_head_trains_on_what_there_was_time_to_cache(flags, encoded, monkeypatch, capsys):
    clock, steps = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 300 * (len(encoded) + len(steps)))
    monkeypatch.setattr(caching, "_CLIPS_BETWEEN_CHECKS", 1)
    flags |= {"max_time": "1h", "adaptation": "head"}
    with after_each_step(steps.append):
        stop_in_step(1, flags)
        train(flags)
    # Each clip takes 5 of the 27 minutes, and the dev set has three.
    assert len(encoded) == 6 and rows_trained_on(flags) == [3, 3]
    assert "The head trains on that part" in capsys.readouterr().out


def test_what_the_disk_lacks_room_for_is_encoded_at_each_use(flags, encoded, monkeypatch, capsys):
    monkeypatch.setattr(plan, "room_in_seconds", lambda *_: 0)
    monkeypatch.setattr(plan, "_LEAST_CACHED_SECONDS", 4)
    train(flags, epochs=2)
    uncached = len(encoded) - len({clip.tobytes() for clip in encoded})
    assert 0 < uncached < 7 and len(encoded) == 3 + 7 + uncached
    assert rows_trained_on(flags) == [7]
    assert "the rest is encoded at each use" in capsys.readouterr().out


@pytest.mark.parametrize("hours", [100, 1000])
def test_the_plan_for_a_large_corpus_fits_the_disk(flags, hours, monkeypatch):
    config = make_config(**flags, max_time="2h")
    start = prepare(config, "train").plan.start
    usage = shutil.disk_usage(".")._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    run = plan.plan_run(config, start, plan.Facts(3600 * hours, 36000, 15))
    head, lora = run.stages
    assert f"of the {hours:,.1f} hours, and the rest is left out" in head.summary
    assert "120 of the dev set's 600 minutes" in head.summary and "at each use" in lora.summary
    # An hour has 180,000 frames, of two layers with 16 channels of two bytes.
    assert 0.5e9 < (head.caching.most_seconds / 3600 + 2) * 180_000 * 2 * 16 * 2 < 1e9


def test_with_more_speech_the_head_takes_fewer_epochs_and_more_steps(flags):
    config = make_config(**flags, max_time="2h")
    start = prepare(config, "train").plan.start
    plans = (plan.plan_run(config, start, plan.Facts(60 * m, 60, 15)) for m in (5, 15, 60, 6000))
    assert [one.stages[0].enough_epochs for one in plans] == [60, 60, 30, 10]


def test_a_stalled_stage_lowers_its_rate_to_the_end():
    schedule = Schedule(make_config(max_time="10h", lr_schedule="cosine"), ends_when_stalled=True)
    state = RunState(step=900, seconds=3600, stalls=9, learning_rate=1, warmed_up_at=1)
    schedule.end_if_stalled(state, best_step=700)
    assert not state.stalled_at
    before = schedule.learning_rate(state, 10)
    schedule.end_if_stalled(state, best_step=500)
    rates = []
    while schedule.progress(state, 10) < 1:
        rates.append(schedule.learning_rate(state, 10))
        state.step += 1
    assert rates[0] == before and rates == sorted(rates, reverse=True) and rates[-1] < 1e-3
    assert 1000 < state.step < 1100
