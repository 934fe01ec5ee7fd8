"""A head, LoRA or some layers on a pretrained encoder, and checkpoints of only those."""

import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from coqui_stt_training import export_pretrained
from coqui_stt_training.auditing.run import prepare
from coqui_stt_training.base.errors import AuditRefused, FlagError, Stopped, SttError
from coqui_stt_training.checkpoints.folder import require_checkpoint
from coqui_stt_training.config.fields import default_of
from coqui_stt_training.config.flags import declared_flags
from coqui_stt_training.config.settings import SttConfig, make_config
from coqui_stt_training.manifests.clip_audio import read_audio_file
from coqui_stt_training.models import encoder
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.planning import adaptation, plan
from coqui_stt_training.training import encoder_cache
from coqui_stt_training.training.probe import Probe
from tests.exporting.helpers import acoustic_model
from tests.pretrained import tiny
from tests.pretrained.test_reading import choose, load, logits
from tests.runs import (
    after_each_step,
    assert_same_tensors,
    evaluate,
    stop_in_step,
    train,
    without,
    write_manifest,
)
from tests.support import write_wav


@pytest.fixture
def flags(flags, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "_HEAD_WIDTH", 16)
    monkeypatch.setattr(adaptation, "_HEAD_BLOCKS", 1)
    base = shutil.copytree(tiny.W2V_BERT, tmp_path / "base")
    return without(flags, "n_hidden") | {"pretrained_model": str(base), "cached_copies": 2}


def stored(folder, which="last"):
    bundle = require_checkpoint(folder, which).bundle
    return {name: bundle.read(name) for name in bundle.checksums() if "record" not in name}


def dev_losses(folder):
    rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [row["step_loss"] for row in rows if row["role"] == "dev"]


def test_a_head_learns_on_cached_layers_and_resumes_exactly(flags, tmp_path, monkeypatch, capsys):
    clips, encode = [], CachedLayers.parts_of
    monkeypatch.setattr(CachedLayers, "parts_of", lambda *a: clips.extend(a[1]) or encode(*a))
    flags |= {"trackers": [], "epochs": 12}
    loss = train(flags, checkpoint_dir=str(tmp_path / "whole")).last_dev.loss
    losses = dev_losses(tmp_path / "whole")
    assert losses[-1] < 0.8 * losses[0]
    assert len({clip.tobytes() for clip in clips}) == (encoded := len(clips))
    assert "Using --adaptation head, since the model has no head" in capsys.readouterr().out
    assert not (tmp_path / "whole" / "encoder_cache").exists()
    weights = {name.split("/")[0] for name in stored(tmp_path / "whole") if "/" in name}
    assert weights == {"head", "output", "coqui_stt_training"}

    stop_in_step(4, flags)
    train(flags)
    assert len(clips) == 2 * encoded
    assert_same_tensors(stored(flags["checkpoint_dir"]), stored(tmp_path / "whole"))
    # Without the cache, whose values have 16 bits.
    model = {"checkpoint_dir": flags["checkpoint_dir"], "load_evaluate": "last"}
    assert evaluate(model, test_files=flags["dev_files"])[0].loss == pytest.approx(loss, rel=1e-3)


def test_lora_goes_on_from_a_head_and_needs_its_base_unchanged(flags, tmp_path, monkeypatch):
    # The shared cache may remember where another test has a sound copy of the base.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    flags = without(flags, "dev_files") | {"epochs": 1}
    train(flags)
    lora = without(flags, "pretrained_model") | {"adaptation": "lora", "tuned_layers": [2, 2]}
    with pytest.raises(FlagError, match="a new --save_checkpoint_dir"):
        train(lora)
    head, folder = lora.pop("checkpoint_dir"), tmp_path / "lora"
    train(lora, load_checkpoint_dir=head, save_checkpoint_dir=str(folder), learning_rate=1e-7)
    before, after = (logits(acoustic_model(checkpoint_dir=one).model) for one in (head, folder))
    np.testing.assert_allclose(after, before, atol=1e-3)
    added = {name for name in stored(folder / "final", "best") if name.startswith("block")}
    assert added and all(name.startswith("block_1/") and "lora" in name for name in added)
    assert stored(folder)["block_1/attention/in/lora_up"].any()

    weights = Path(flags["pretrained_model"], "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\0")
    test = {"checkpoint_dir": folder, "test_files": flags["test_files"]}
    with pytest.raises(SttError, match="whose weights have changed"):
        evaluate(test)
    shutil.rmtree(weights.parent)
    with pytest.raises(SttError, match=r"missing or cannot be read\. Put that folder back"):
        evaluate(test)


def test_lora_starts_from_the_best_head_wherever_the_command_is_stopped(flags, monkeypatch):
    clock, steps, folder = time.monotonic, [], Path(flags["checkpoint_dir"])

    def take_ten_minutes(step):
        steps.append(step)
        if step in (2, 7):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(time, "monotonic", lambda: clock() + 600 * len(steps))
    monkeypatch.setattr(plan, "_head_epochs", lambda _: 2)
    flags = without(flags, "epochs") | {"max_time": "100m", "stall_secs": 0, "checkpoint_secs": 0}
    # At this rate, the head gets worse after its first epoch.
    flags |= {
        "best_metric": "loss",
        "learning_rate": 0.3,
        "lr_schedule": "constant",
        "ema_decay": 0,
    }
    with after_each_step(take_ten_minutes):
        for method in ("head", "lora"):
            with pytest.raises(Stopped):
                train(flags)
            assert require_checkpoint(folder, "last").settings["tuning"].method == method
        result = train(flags)
    first, last, before_lora, *later = dev_losses(folder)
    assert first < 0.99 * last
    assert before_lora == pytest.approx(first, rel=1e-3)
    (head,) = folder.glob("stages/train-*")
    assert require_checkpoint(head).training["score"]["loss"] == first
    assert require_checkpoint(folder).training["score"]["loss"] == min(before_lora, *later)
    assert steps == list(range(1, result.steps + 1)) and 10 <= result.steps <= 14
    assert "block_1/attention/in/lora_up" in stored(result.final_model, "best")


@pytest.mark.parametrize(("max_time", "copies"), [("1h", 3), ("30m", 1)])
def test_speeds_are_cached_while_there_is_time(flags, monkeypatch, max_time, copies):
    clock, clips, encode = time.monotonic, [], CachedLayers.parts_of
    monkeypatch.setattr(CachedLayers, "parts_of", lambda *a: clips.extend(a[1]) or encode(*a))
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 60 * len(clips))
    # The dev set takes 3 minutes and each speed 7, of 45% of the time.
    with after_each_step(lambda _: signal.raise_signal(signal.SIGTERM)), pytest.raises(Stopped):
        train(without(flags, "cached_copies"), max_time=max_time, stall_secs=0)
    assert require_checkpoint(flags["checkpoint_dir"], "last").training["cached_copies"] == copies
    assert len(clips) == 3 + 7 * copies


@pytest.mark.parametrize(("changes", "count"), [({}, 7), ({"speed_perturbation": 0.0}, 0)])
def test_only_the_copies_at_other_speeds_are_distorted(flags, monkeypatch, changes, count):
    lengths = []
    monkeypatch.setattr(encoder_cache, "distorted", lambda x, *_: lengths.append(len(x)) or x)
    train(flags, max_steps=1, **changes)
    assert len(lengths) == count


def test_a_long_dev_row_never_runs_whole(flags, tmp_path, monkeypatch):
    lengths, encode = [], CachedLayers.parts_of
    monkeypatch.setattr(
        CachedLayers, "parts_of", lambda *a: lengths.extend(map(len, a[1])) or encode(*a)
    )
    monkeypatch.setattr(
        Probe, "check", lambda _, load: lengths.extend(16000 * load.dataset.seconds)
    )
    speech = np.pad(read_audio_file(tmp_path / "dev0.wav", 16000), (0, 16000))
    long = write_wav(tmp_path / "long.wav", np.resize(speech, 70 * 16000))
    train(
        flags,
        dev_files=[write_manifest(tmp_path / "long.csv", [(long, "one")])],
        epochs=1,
        skip_batch_test=False,
    )
    assert 0 < max(lengths) < 40 * 16000


def test_lora_under_the_models_own_head_is_merged_for_transformers(flags, tmp_path):
    train(without(flags, "dev_files"), pretrained_model=str(tiny.HUBERT_CTC), learning_rate=0.01)
    model = acoustic_model(checkpoint_dir=flags["checkpoint_dir"]).model
    assert (model.spec.tuning.method, model.spec.tuning.mixed_layers) == ("lora", ())
    folder = tmp_path / "out"
    export_pretrained.main(
        ["--checkpoint_dir", flags["checkpoint_dir"], "--output_dir", str(folder)]
    )
    assert abs(logits(model) - logits(load(*choose(tiny.HUBERT_CTC)))).max() > 0.05
    np.testing.assert_allclose(logits(load(*choose(folder))), logits(model), atol=1e-4)


def test_only_the_middle_layers_learn(flags):
    flags |= {"pretrained_model": str(tiny.WHISPER), "adaptation": "full", "tuned_layers": [2, 2]}
    train(without(flags, "dev_files"), epochs=1)
    source = choose(tiny.WHISPER, "train", ["ab"])[0].checkpoint.bundle
    result = stored(flags["checkpoint_dir"])
    changed = {n for n in source.shapes if (source.read(n) != result[n]).any()}
    final_norm = {"input/outer_norm/gamma", "input/outer_norm/beta"}
    assert {name.split("/")[0] for name in changed - final_norm} == {"block_1"}


def test_too_little_disk_for_the_cache_is_refused_with_its_size(flags, monkeypatch, capsys):
    usage = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(AuditRefused):
        train(flags, cached_copies=100)
    # 8.5 s a hundred times and the dev set, in 50 frames a second of two layers of 16 halves.
    assert "the frozen layers' outputs need 2.7 MB" in capsys.readouterr().out


def planned(flags, model, **changes):
    flags = without(flags, "cached_copies", "epochs") | {"pretrained_model": str(model)}
    return prepare(make_config(**flags | changes), "train").plan


def test_the_network_depends_on_neither_the_time_nor_the_machine(flags, monkeypatch):
    specs = {planned(flags, tiny.W2V_BERT, max_time=time).start.spec for time in ("1s", "9d", "")}
    monkeypatch.setattr(shutil, "which", lambda name: name)  # NVIDIA's driver seems to be there.
    assert specs == {planned(flags, tiny.W2V_BERT).start.spec}
    assert specs.pop().encoder_layers == 2


def test_the_method_follows_the_model(flags):
    for model, method in ((tiny.W2V_BERT, "head"), (tiny.HEADLESS, "head"), (tiny.BASE, "lora")):
        assert planned(flags, model).start.spec.tuning.method == method
    for adaptation_flag in ("auto", "full"):
        spec = planned(flags, tiny.PARAKEET, adaptation=adaptation_flag).start.spec
        assert spec.frame_seconds == pytest.approx(0.08 / 3)
    with pytest.raises(FlagError, match="--lora_rank needs --adaptation lora"):
        planned(flags, tiny.W2V_BERT, adaptation="head", lora_rank=4)


def test_typing_every_default_changes_nothing(flags):
    declared = declared_flags(SttConfig).values()
    defaults = {one.name: default_of(one) for one in declared if not one.metadata.get("varies")}
    flags |= {"max_time": "1h"}
    plain, typed = planned(flags, tiny.W2V_BERT), planned(defaults | flags, tiny.W2V_BERT)
    assert (typed.config.given(), typed.start.spec) == (plain.config.given(), plain.start.spec)
    assert [one.summary for one in typed.stages] == [one.summary for one in plain.stages]
    assert len(plain.stages) == 3


def test_frozen_weights_in_8_bits_train_and_stay_close(flags, tmp_path):
    flags |= {"adaptation": "lora", "tuned_layers": [2, 2], "frozen_precision": "int8"}
    train(flags, epochs=1)
    exact, rounded = (
        acoustic_model(checkpoint_dir=flags["checkpoint_dir"], frozen_precision=precision).model
        for precision in ("float32", "int8")
    )
    assert rounded.weights["block_0/attention/in/weights"].dtype.name == "int8"
    # Without VNNI one factor has 7 bits, and the difference is 0.06.
    assert 0 < abs(logits(exact) - logits(rounded)).max() < 0.1 * logits(exact).std()
    assert stored(flags["checkpoint_dir"])["block_1/attention/in/lora_up"].any()


@pytest.mark.parametrize("is_fast", [False, True])
def test_8_bits_are_chosen_only_where_they_are_fast_and_nothing_rounded_is_saved(
    monkeypatch, is_fast
):
    monkeypatch.setattr(encoder, "has_fast_8_bit_products", lambda: is_fast)
    monkeypatch.setattr(encoder, "_NARROWEST_IN_8_BITS", 0)
    assert not tiny.spec(tiny.PARAKEET_CTC).quantized_weights("auto", False)
    monkeypatch.setattr(encoder, "_FEWEST_WEIGHTS_IN_8_BITS", 0)
    assert bool(tiny.spec(tiny.PARAKEET_CTC).quantized_weights("auto", False)) == is_fast
    assert not tiny.spec(tiny.PARAKEET_CTC).quantized_weights("int8", is_training=True)
