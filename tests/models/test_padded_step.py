"""The padded step on a device with little memory, the cache of its programs, and `check_device`."""

import os
import shlex
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from coqui_stt_training.base.cluster import Cluster
from coqui_stt_training.base.errors import SttError
from coqui_stt_training.batching.bucketing import BatchShape
from coqui_stt_training.batching.splitting import Splitter
from coqui_stt_training.cli import check_device
from coqui_stt_training.nn import runtime
from coqui_stt_training.nn.backends.padded.program import Program
from coqui_stt_training.training import compiled_step, device_check
from coqui_stt_training.training.compiled_step import PaddedStep
from coqui_stt_training.training.probe import MemoryGauge
from coqui_stt_training.training.replicas import Replicas
from tests.models.smallest import SmallestSpec
from tests.models.test_models import example_batch
from tests.models.test_padded import build, programs_of

PLANNED = BatchShape(clips=23, frames=56, labels=5)


def run_out_of_memory(*_):
    raise tf.errors.ResourceExhaustedError(None, None, "")


@pytest.fixture
def small_device():
    """A step on a stand-in for a device with room for two rows, a clip, and the shapes it ran."""
    model, shapes = build("toy"), []
    programs, optimizer = programs_of(model)

    def gradients(features, *_):
        shapes.append(tuple(features.shape[:2]))
        return run_out_of_memory() if len(features) > 2 else ([tf.ones(1)], tf.ones(len(features)))

    programs.gradients, programs.update = gradients, lambda *_: tf.constant(1.0)
    step = PaddedStep([programs], [optimizer], Replicas(Cluster(), 1), lambda: [PLANNED])
    with closing(step):
        yield step, example_batch(model)[0], shapes


def test_the_probe_finds_the_batch_that_fits(small_device):
    step, clip, shapes = small_device
    assert MemoryGauge().most_that_fit(PLANNED.clips, 1, lambda n: step.trial([clip] * n)) == 2
    assert shapes[0] == (23, 56) and (2, 56) in shapes


def test_a_trial_reuses_a_shape_that_has_run(small_device):
    step, clip, shapes = small_device
    step.trial([clip] * 2)
    assert len(step.trial([clip]).losses) == 1
    assert shapes == [(2, 56), (2, 56)]


def test_a_step_that_does_not_fit_runs_in_parts_and_says_when_it_compiled(
    small_device, monkeypatch
):
    step, clip, shapes = small_device
    monkeypatch.setattr(compiled_step, "time", SimpleNamespace(monotonic=count().__next__))
    first, prefetched = list(step.inputs(iter([[[clip] * 5]] * 2)))
    assert len(step.take(first, 1, 1, 1)().losses) == 5 and step.compiling_seconds > 0
    assert [rows for rows, _ in shapes] == [23, 12, 6, 3, 2, 2, 2]
    shapes.clear()
    assert len(step.take(prefetched, 1, 1, 1)().losses) == 5 and step.compiling_seconds == 0
    assert [rows for rows, _ in shapes] == [2, 2, 2]


def test_a_clip_that_fits_in_no_way_gets_a_message_and_leaves_the_weights_whole(small_device):
    step, clip, _ = small_device
    step._programs[0].gradients = run_out_of_memory
    with pytest.raises(SttError, match="does not fit in the GPU's memory"):
        step.take(next(step.inputs(iter([[[clip]]]))), 1, 1, 1)
    assert not step.is_updating


def test_inference_runs_in_parts_and_fails_only_once_at_each_size():
    splitter, sizes = Splitter(), []

    def double(clips):
        sizes.append(len(clips))
        return run_out_of_memory() if len(clips) > 2 else [2 * clip for clip in clips]

    assert splitter.run(double, [1, 2, 3, 4, 5]) == [2, 4, 6, 8, 10]
    assert splitter.run(double, [1, 2, 3]) == [2, 4, 6]
    assert sizes == [5, 2, 2, 1, 2, 1]
    with pytest.raises(tf.errors.ResourceExhaustedError):
        splitter.run(run_out_of_memory, [1, 2])


def test_a_program_is_named_by_what_it_computes():
    """XLA's cache on disk is keyed by that name. Each trace has another in TensorFlow."""

    def program(factor):
        weight = tf.Variable(2.0)
        inner = tf.function(lambda x: tf.scan(lambda a, b: a + factor * b, x), autograph=False)
        return Program(lambda x: inner(x * weight), [tf.TensorSpec([None])])

    first, again, other = program(1.0), program(1.0), program(3.0)
    assert [one(np.float32([1, 2]))[-1] for one in (first, again, other)] == [6, 6, 14]
    assert first.name == again.name != other.name


def test_compiled_programs_go_to_a_cache_of_limited_size(tmp_path, monkeypatch):
    environment = {"XDG_CACHE_HOME": str(tmp_path / "a b"), "TF_XLA_FLAGS": "--tf_xla_auto_jit=0"}
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(runtime, "_MOST_BYTES_OF_PROGRAMS", 25)
    (folder := tmp_path / "a b" / "coqui-stt" / "xla").mkdir(parents=True)
    for age in range(3):
        (folder / f"{age}.pb").write_bytes(bytes(10))
        os.utime(folder / f"{age}.pb", (10**9 - age,) * 2)
    for _ in range(2):
        runtime._keep_compiled_programs()
    added = f"--tf_xla_persistent_cache_directory={folder}"
    assert shlex.split(environment["TF_XLA_FLAGS"]) == ["--tf_xla_auto_jit=0", added]
    assert sorted(path.name for path in folder.iterdir()) == ["0.pb", "1.pb"]


def test_a_trial_for_several_replicas_leaves_room_for_the_all_reduce(monkeypatch):
    model, gradients = build("toy"), [tf.ones([1000, 1000]) for _ in range(4)]
    programs, optimizer = programs_of(model)
    programs.gradients = lambda *_: (gradients, tf.ones(1))
    programs.update = lambda *_: tf.constant(1.0)
    monkeypatch.setattr(Replicas, "count", 2)
    with closing(PaddedStep([programs], [optimizer], Replicas(Cluster(), 1), list)) as step:
        try:
            tf.config.experimental.reset_memory_stats("CPU:0")
        except ValueError:
            pytest.skip("needs memory statistics, which TensorFlow keeps only on some CPUs")
        step.trial(example_batch(model)[:1])
    memory = tf.config.experimental.get_memory_info("CPU:0")
    assert memory["peak"] - memory["current"] >= 2 * sum(np.array(one).nbytes for one in gradients)


def test_check_device_compares_times_and_advises(capsys, monkeypatch):
    monkeypatch.setattr(device_check, "_CLIP_SECONDS", 1)
    toy = SmallestSpec(device_check.ALPHABET, 16000, 25, 10)
    assert device_check.conformer_spec("tiny").front_end.hop_ms == toy.front_end.hop_ms
    monkeypatch.setattr(device_check, "conformer_spec", lambda _: toy)
    check_device.main(["--timed_seconds", "0.1"])
    output = capsys.readouterr().out
    assert "sees no GPU" in output and "seconds of audio a second" in output
    assert float(output.partition("within ")[2].split()[0]) < 1e-4
