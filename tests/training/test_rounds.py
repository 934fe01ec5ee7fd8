"""A round with more speech encodes only that, starts from the last model, and compares the two."""

import json
import time
from pathlib import Path

import pytest

from coqui_stt_training import compare
from coqui_stt_training.checkpoints.folder import require_checkpoint
from coqui_stt_training.manifests.clip_audio import read_audio_file
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.planning import adaptation, plan
from tests.pretrained import tiny
from tests.runs import after_each_step, demo_rows, stop_in_step, train, without, write_manifest
from tests.support import write_wav


def test_a_second_round(flags, tmp_path, monkeypatch, capsys):
    clock, steps, encoded, encode = time.monotonic, [], [], CachedLayers.parts_of
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 600 * len(steps))
    monkeypatch.setattr(CachedLayers, "parts_of", lambda *a: encoded.extend(a[1]) or encode(*a))
    monkeypatch.setattr(adaptation, "_HEAD_WIDTH", 8)
    monkeypatch.setattr(adaptation, "_HEAD_BLOCKS", 1)
    monkeypatch.setattr(plan, "_head_epochs", lambda _: 1)
    flags = without(flags, "n_hidden", "epochs") | {"max_time": "50m", "train_batch_size": 7}
    flags |= {"pretrained_model": str(tiny.W2V_BERT)}
    flags |= {"stall_secs": 0, "checkpoint_secs": 0, "trackers": [], "cached_copies": 2}
    flags |= {"scorer_path": "none", "export_beam_width": 1, "best_metric": "loss"}
    folder = Path(flags["checkpoint_dir"])

    def add_clips(name, count):
        audio, text = read_audio_file(tmp_path / "train0.wav", 16000), demo_rows("train", 1)[0]
        clips = (write_wav(tmp_path / f"{name}{n}.wav", audio[n + 1 :]) for n in range(count))
        rows = [(clip, text["transcript"]) for clip in clips]
        flags["train_files"] = [
            *flags["train_files"],
            write_manifest(tmp_path / f"{name}.csv", rows),
        ]

    with after_each_step(steps.append):
        train(flags)
        # LoRA has used the head's cache: seven clips at two speeds, and three dev clips.
        assert len(encoded) == 17
        first = require_checkpoint(folder)
        assert first.settings["tuning"].method == "lora"
        add_clips("new", 1)
        stop_in_step(len(steps) + 1, flags)
        result = train(flags)
        assert len(encoded) == 19
        kept = require_checkpoint(folder / "previous-1")
        assert kept.bundle.checksums() == first.bundle.checksums()
        assert (
            require_checkpoint(folder).training["score"]["loss"] <= first.training["score"]["loss"]
        )
        assert any("The last round's model, now in previous-1" in line for line in result.verdict)

        # Twice the speech goes to the head first, on top of the LoRA terms that it has.
        add_clips("many", 12)
        loss = require_checkpoint(folder).training["score"]["loss"]
        seen = len((folder / "metrics.jsonl").read_text().splitlines())
        train(flags, learning_rate=1e-9, max_time="90m")
    rows = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))[seen:]
    losses = [row["step_loss"] for row in rows if row["role"] == "dev"]
    assert losses == pytest.approx([loss] * len(losses), rel=1e-3) and len(losses) > 1
    stages = json.loads((folder / "plan.json").read_text())["stages"]
    assert [one["tuning"]["method"] for one in stages[1:]] == ["head", "lora"]

    capsys.readouterr()
    compare.main([str(folder / "previous-1"), str(folder)])
    output = capsys.readouterr().out
    assert "the 3 clips of the models' dev set" in output and "No significant difference" in output
