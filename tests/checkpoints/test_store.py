import itertools
import os
import signal

import numpy as np
import pytest
import tensorflow as tf

from coqui_stt_training.base.errors import CheckpointError
from coqui_stt_training.checkpoints import record
from coqui_stt_training.checkpoints.bundle import Bundle, Unread
from coqui_stt_training.checkpoints.folder import require_checkpoint
from coqui_stt_training.checkpoints.pointers import LAST
from coqui_stt_training.checkpoints.store import CheckpointStore
from coqui_stt_training.models.deepspeech.config import DeepSpeechSpec
from coqui_stt_training.text.alphabet import Alphabet
from tests.support import with_peak_memory

SPEC = DeepSpeechSpec(Alphabet(("#", "é")), 8000, 32, 20, 4, True, 20.0)


def save(folder, step, value=0, keep=2, size=1):
    weights = {"w": np.full(size, value, "f"), "global_step": np.int64(step)}
    CheckpointStore(folder, SPEC).save_last(step, weights, {"value": value}, keep)


def test_a_checkpoint_describes_itself(tmp_path):
    save(tmp_path, 3, value=5)
    found = require_checkpoint(tmp_path)
    assert found.spec_class(found.alphabet, **found.settings) == SPEC
    assert (found.step, found.training) == (3, {"value": 5})


def test_checkpoints_that_no_pointer_lists_count_too(tmp_path):
    for step in (1, 2, 3):
        save(tmp_path, step, keep=0)
    LAST.point_at(tmp_path, ["train-3"])
    save(tmp_path, 4)
    assert LAST.on_disk(tmp_path) == LAST.names(tmp_path) == ["train-3", "train-4"]


@pytest.mark.parametrize("step", [1, 2])
def test_dying_at_any_file_operation_leaves_the_old_or_the_new(tmp_path, step):
    class Died(BaseException):
        pass

    for survived in itertools.count():
        folder, calls = tmp_path / str(survived), itertools.count()
        save(folder, 1, value=1, keep=1)
        with pytest.MonkeyPatch.context() as patch:
            for name in ("link", "replace", "unlink", "fsync"):

                def mortal(*args, real=getattr(os, name), calls=calls, limit=survived, **named):  # noqa: B008
                    if next(calls) >= limit:
                        raise Died
                    return real(*args, **named)

                patch.setattr(os, name, mortal)
            try:
                save(folder, step, value=2, keep=1)
                break
            except Died:
                pass
        found = require_checkpoint(folder)
        assert found.bundle.read("w")[0] == found.training["value"]
        save(folder, 3, value=3, keep=1)
        assert require_checkpoint(folder).step == 3
    assert survived > 5


def test_a_damaged_newest_falls_back_with_a_warning(tmp_path, capsys):
    save(tmp_path, 1)
    save(tmp_path, 2)
    (tmp_path / "train-2.data-00000-of-00001").write_bytes(b"")
    assert require_checkpoint(tmp_path).step == 1
    assert "cut short. Falling back" in capsys.readouterr().out


def test_a_write_that_fails_leaves_the_last_checkpoint(tmp_path):
    resource = pytest.importorskip("resource")
    save(tmp_path, 1, keep=1)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(CheckpointError, match=r"needs 4\.0 MB\. Earlier checkpoints are whole"):
            save(tmp_path, 2, keep=1, size=10**6)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert require_checkpoint(tmp_path).step == 1
    assert len(list(tmp_path.iterdir())) == 3


def test_saving_holds_one_tensor_at_a_time(tmp_path):
    weights = {f"w{n}": np.full(100_000, n, "f") for n in range(20)}
    store = CheckpointStore(tmp_path, SPEC)
    bundle = Bundle(store.save_last(1, weights, {}, 2))
    copy, peak = with_peak_memory(
        lambda: store.save_last(2, {name: Unread(bundle, name) for name in weights}, {}, 2)
    )
    assert peak < 8 * weights["w0"].nbytes
    stored = tf.train.load_checkpoint(str(copy))
    assert all((stored.get_tensor(name) == weights[name]).all() for name in weights)


def test_a_later_format_is_refused_and_not_skipped(tmp_path):
    save(tmp_path, 1)
    with pytest.MonkeyPatch.context() as patch:
        later = b'{"format_version": %d}' % (record.FORMAT_VERSION + 1)
        patch.setattr("coqui_stt_training.checkpoints.store.encode_record", lambda *_: later)
        save(tmp_path, 2)
    with pytest.raises(record.Unopenable, match="Upgrade"):
        require_checkpoint(tmp_path)
