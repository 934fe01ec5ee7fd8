import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from coqui_stt_training.base.errors import CheckpointError
from coqui_stt_training.checkpoints.bundle import Bundle
from coqui_stt_training.checkpoints.pointers import LAST

TENSORS = {"step": np.int64(7), "empty": np.zeros((0, 3), "f"), "bytes": np.arange(5, dtype="u1")}
TENSORS |= {f"layer_{n}/weights": np.full((n, 2), n, "f") for n in range(1, 40)}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "x"
    everything = TENSORS | {"text": "skipped"}
    tf.raw_ops.SaveV2(
        prefix=str(path),
        tensor_names=list(everything),
        shape_and_slices=[""] * len(everything),
        tensors=list(map(tf.constant, everything.values())),
    )
    return path


def assert_intact(bundle):
    assert bundle.shapes.keys() == TENSORS.keys()
    for name, value in TENSORS.items():
        np.testing.assert_array_equal(bundle.read(name), value, strict=True)


def test_reads_what_tensorflow_writes(prefix):
    assert_intact(Bundle(prefix))


@given(
    st.sampled_from([".index", ".data-00000-of-00001"]), st.floats(0, 0.999), st.integers(0, 255)
)
def test_damage_is_found_or_harmless(prefix, part, place, flip):
    path = prefix.with_name(f"x{part}")
    original = path.read_bytes()
    at = int(place * len(original))
    path.write_bytes(
        original[:at] + (bytes([original[at] ^ flip]) + original[at + 1 :]) * bool(flip)
    )
    try:
        assert_intact(Bundle(prefix))
    except CheckpointError as error:
        assert str(prefix) in str(error)
    finally:
        path.write_bytes(original)


def test_pointers_use_the_folders_own_files(tmp_path):
    for step in (9, 10):
        (tmp_path / f"train-{step}.index").touch()
    assert LAST.names(tmp_path) == ["train-9", "train-10"]
    (tmp_path / "checkpoint").write_text(
        'model_checkpoint_path: "C:\\\\old\\\\train-9"\r\n'
        'all_model_checkpoint_paths: "/old/train-9"\nall_model_checkpoint_paths: "/old/train-10"\n'
    )
    assert LAST.names(tmp_path) == ["train-10", "train-9"]
