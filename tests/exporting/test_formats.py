"""Each export beside its checkpoint, on speech that the export's own check never runs on."""

import json

import numpy as np
import onnx
import pytest

import coqui_stt_ctcdecoder as ctc
import stt
from coqui_stt_training import api
from coqui_stt_training import export as export_command
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.decoding.decoders import greedy_decoder
from coqui_stt_training.exporting.plan import plan_export
from stt.acoustic.coqui.rebuilt import RebuiltNetwork
from stt.acoustic.opening import open_acoustic_model
from stt.tflite.reader import read_operations
from stt.tflite.writer import Writer
from tests import runs
from tests.exporting import helpers
from tests.exporting.helpers import checkpoint_outputs, export, speech
from tests.support import FIXTURES, ROOT, needs_peer, needs_shared, with_peak_memory


@pytest.mark.parametrize("name", ["CONFORMER", "BASE", "LARGE", "DEEPSPEECH", "NORMED_BYTES"])
def test_tflite_and_onnx_give_the_checkpoints_probabilities(models, name, tmp_path):
    flags = {"export_onnx": True, "export_quantize": False}
    paths = export(**models[name], export_dir=tmp_path, **flags)
    onnx, tflite = map(open_acoustic_model, paths[:2])
    audio = speech(onnx.description.sample_rate)
    clips = [audio, audio[3000:][: onnx.description.min_samples], audio[2000:9001]]
    for clip, wanted in zip(clips, checkpoint_outputs(clips, **models[name]), strict=True):
        np.testing.assert_allclose(onnx.probabilities(clip), wanted, atol=2e-3)
        got = tflite.probabilities(clip)
        # A streaming model has one more frame, which its last nine see.
        same = len(wanted) if len(got) == len(wanted) else max(0, len(wanted) - 9)
        assert len(got) - len(wanted) == (name in ("DEEPSPEECH", "NORMED_BYTES"))
        np.testing.assert_allclose(got[:same], wanted[:same], atol=2e-3)
    assert onnx.probabilities(audio[:10]).shape == (0, wanted.shape[1])
    assert tflite.description == onnx.description


@pytest.mark.parametrize("name", ["CONFORMER", "BASE", "NORMED_BYTES"])
def test_a_quantised_model_is_close(models, name, tmp_path):
    paths = export(**models[name], export_dir=tmp_path, export_onnx=True)[:2]
    kinds = {tensor.data_type for tensor in onnx.load(paths[0]).graph.initializer}
    assert onnx.TensorProto.UINT8 in kinds or name == "BASE"  # Its matrices are too small.
    opened = list(map(open_acoustic_model, paths))
    audio = speech(opened[0].description.sample_rate)
    (wanted,) = checkpoint_outputs([audio], **models[name])
    for model in opened:
        assert abs(model.probabilities(audio)[: len(wanted)] - wanted).sum(axis=1).mean() < 0.1


@pytest.mark.parametrize("name", ["CONFORMER", "NORMED_BYTES"])
def test_the_first_and_last_layers_are_not_quantised(models, name, tmp_path):
    operations = read_operations(export(**models[name], export_dir=tmp_path)[0].read_bytes())
    first, *inner, last = (
        one.constants[1].values.dtype for one in operations if one.name == "FULLY_CONNECTED"
    )
    assert (first, set(inner), last) == (np.float32, {np.dtype(np.int8)}, np.float32)


@pytest.mark.parametrize("name", ["CONFORMER", "DEEPSPEECH"])
def test_each_8_bit_weight_is_within_half_a_step_of_the_float_one(models, name, tmp_path):
    def constants(**flags):
        path = export(**models[name], export_dir=tmp_path, **flags)[0]
        return [one for op in read_operations(path.read_bytes()) for one in op.constants if one]

    pairs = list(zip(constants(), constants(export_quantize=False), strict=True))
    assert any(rounded.scales is not None for rounded, _ in pairs)
    for rounded, exact in pairs:
        if rounded.scales is None:
            np.testing.assert_array_equal(rounded.values, exact.values)
        else:
            steps = rounded.values - exact.values / rounded.scales[:, None]
            assert abs(steps).max() < 0.501


FEED_FORWARD = ("block_1/first/in", "block_1/first/out")
LOWER = ("block_0/first/in", "block_0/first/out")


def with_outliers(spec, layers, kind):
    """Return random weights, with one huge channel that leaves 8 bits too coarse for the rest.

    The huge activation meets a row of zeros, and the huge weight an activation of zero.
    """
    weights = helpers.random_weights(spec)
    before, after = layers
    weights[f"{before}/weights"][:, 0] = 0
    weights[f"{before}/bias"][0] = 3000 if kind == "activation" else -3000
    weights[f"{after}/weights"][0] = 0 if kind == "activation" else 300
    return weights


@pytest.mark.parametrize(
    ("spec", "layers", "outlier", "remedy"),
    [
        (helpers.CONFORMER, FEED_FORWARD, "activation", "multiply in float32"),
        (helpers.CONFORMER, FEED_FORWARD, "weight", "store its weights in 16 bits"),
        (helpers.CONFORMER, LOWER, "weight", "store its lower layers in 16 bits"),
        (helpers.DEEPSPEECH, ("layer_2", "layer_3"), "weight", "store its weights in float32"),
    ],
)
def test_a_model_that_8_bits_would_change_falls_back(
    spec, layers, outlier, remedy, tmp_path, capsys
):
    helpers.save_random_model(tmp_path, spec, with_outliers(spec, layers, outlier))
    flags = {"checkpoint_dir": tmp_path, "export_dir": tmp_path / "out", "export_sherpa": True}
    export_command.main(runs.as_arguments(flags))
    output, stores_8_bits = capsys.readouterr().out, "its weights" not in remedy
    for name in ["output_graph.tflite"] + ["output_graph.sherpa.onnx"] * (
        spec is helpers.CONFORMER
    ):
        assert f"{name} will {remedy}.\nI Ran {name}" in output
    path = tmp_path / "out" / "output_graph.tflite"
    constants = [one for op in read_operations(path.read_bytes()) for one in op.constants if one]
    assert any(one.values.dtype == np.int8 for one in constants) == stores_8_bits
    graph = onnx.load(path.with_name("output_graph.sherpa.onnx")).graph
    kinds = {tensor.data_type for tensor in graph.initializer}
    assert (onnx.TensorProto.FLOAT16 in kinds) == (outlier == "weight")
    (wanted,) = checkpoint_outputs([speech()], checkpoint_dir=tmp_path)
    got = open_acoustic_model(path).probabilities(speech())
    np.testing.assert_allclose(got[: len(wanted) - 9], wanted[:-9], atol=0.02)


def test_a_model_too_sensitive_for_8_bits_and_too_large_for_floats_is_refused(
    tmp_path, monkeypatch
):
    spec = helpers.CONFORMER
    helpers.save_random_model(tmp_path, spec, with_outliers(spec, FEED_FORWARD, "weight"))
    monkeypatch.setattr(f"{plan_export.__module__}.LARGEST_FILE_BYTES", spec.parameter_count)
    monkeypatch.setattr("coqui_stt_training.exporting.pipeline._MOST_WEIGHTS_CHECKED_IN_FLOAT", 0)
    with pytest.raises(FlagError, match=r"16 bits do not fit.*--export_onnx true"):
        export(checkpoint_dir=tmp_path, export_dir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "suffixes"),
    [
        ({}, ["tflite"]),
        ({"export_onnx": True}, ["onnx", "tflite"]),
        ({"export_sherpa": True}, ["sherpa.onnx", "tflite"]),
        ({"export_savedmodel": True, "export_onnx": True}, ["pb", "onnx"]),
    ],
)
def test_typing_the_default_of_export_tflite_changes_nothing(flags, suffixes, tmp_path):
    for typed in ({}, {"export_tflite": True}):
        plan = plan_export(api.make_config(export_dir=tmp_path, **flags, **typed))
        assert [name.partition(".")[2] for name in plan.models.values()] == suffixes


@pytest.mark.parametrize(("batch", "steps"), [(1, 1), (3, 5), (-1, 4)])
def test_tflite_takes_other_batches_and_steps(models, batch, steps, tmp_path):
    from stt.tflite.runner import Runner

    flags = {"export_batch_size": batch, "n_steps": steps, "export_dir": tmp_path}
    path = export(**models["DEEPSPEECH"], **flags)[0]
    assert isinstance(open_acoustic_model(path).network, RebuiltNetwork)
    run = Runner(path.read_bytes(), xnnpack=False)
    assert run.shapes["input_node"] == (abs(batch), steps, 19, 26)
    windows = np.random.default_rng(0).normal(size=(3, steps, 19, 26)).astype(np.float32)

    def logits(rows):
        state = np.zeros((len(rows), 32), np.float32)
        inputs = {"input_node": rows, "previous_state_c": state, "previous_state_h": state}
        return run(inputs, ["logits"])[0].reshape(steps, len(rows), -1)

    if batch != 1:
        np.testing.assert_allclose(logits(windows)[:, 2:], logits(windows[2:]), atol=1e-5)


def test_a_frozen_graph_of_any_size_hands_on_each_clips_own_state(models, tmp_path):
    flags = {"export_tflite": False, "export_batch_size": -1, "n_steps": -1}
    path, card = export(**models["DEEPSPEECH"], export_dir=tmp_path, **flags)
    import tensorflow as tf

    assert "\nruntime: tensorflow\n" in card.read_text()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")

        def run(windows, lengths):
            state = np.ones((len(lengths), 32))
            inputs = {"input_node:0": windows, "input_lengths:0": lengths}
            inputs |= {"previous_state_c:0": state, "previous_state_h:0": state}
            return session.run(["logits:0", "new_state_c:0"], inputs)

        windows = np.random.default_rng(0).normal(size=(2, 7, 19, 26))
        (logits, cells), (alone, cell) = run(windows, [7, 4]), run(windows[1:, :4], [4])
        assert session.run("metadata_version:0") == [6]
    np.testing.assert_allclose(logits[:4, 1:], alone, atol=1e-5)
    np.testing.assert_allclose(cells[1:], cell, atol=1e-5)


def test_onnx_past_2_gb_has_its_weights_in_a_second_file(models, tmp_path, monkeypatch):
    flags = {
        **models["CONFORMER"],
        "export_dir": tmp_path,
        "export_onnx": True,
        "export_quantize": False,
    }
    with monkeypatch.context() as patch:
        patch.setattr("coqui_stt_training.exporting.plan.LARGEST_FILE_BYTES", 1000)
        export(**flags)
        graph, _card, data = export(**flags, remove_export=True)
    assert data.stat().st_size > 10 * graph.stat().st_size
    (wanted,) = checkpoint_outputs([speech()], **models["CONFORMER"])
    np.testing.assert_allclose(
        open_acoustic_model(graph).probabilities(speech()), wanted, atol=2e-3
    )
    assert not graph.with_suffix(".tflite").exists()
    export(**flags, remove_export=True)
    assert not data.exists()


def test_packing_8_bit_weights_with_a_scale_for_each_row_makes_only_two_copies():
    writer, size = Writer(), 512
    rows = writer.input("x", [1, size])
    for _ in range(16):
        weights = writer.constant(np.ones((size, size), np.int8), np.ones(size))
        rows = writer.product(rows, weights, writer.constant(np.zeros(size)))
    content, peak = with_peak_memory(lambda: writer.finish({"y": rows}))
    assert peak < 2.5 * len(content)


def test_saved_models(models, tmp_path):
    flags = {"export_savedmodel": True, "export_dir": tmp_path, "remove_export": True}
    export(**models["NORMED_BYTES"], **flags)
    import tensorflow as tf

    forward = tf.saved_model.load(str(tmp_path)).signatures["forward_from_features"]
    features = tf.constant(np.random.default_rng(0).normal(size=(2, 20, 26)), tf.float32)
    both = forward(features=features, features_len=tf.constant([20, 12]))["probs"]
    alone = forward(features=features[1:, :12], features_len=tf.constant([12]))["probs"]
    np.testing.assert_allclose(both[1:, :12], alone, atol=1e-5)

    export(**models["CONFORMER"], **flags)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"saved_model.pb", "variables", "alphabet.txt", ".exported.json"}
    loaded = tf.saved_model.load(str(tmp_path)).signatures
    got = loaded["serving_default"](audio=tf.constant(speech()))["probabilities"]
    np.testing.assert_allclose(got, *checkpoint_outputs([speech()], **models["CONFORMER"]), 0, 1e-3)
    assert json.loads(loaded["describe"]()["description"].numpy())["labels"][-2:] == ["é", "ab"]


def test_wav2vec2_as_a_frozen_graph(models, tmp_path, capsys):
    export(**models["LARGE"], export_dir=tmp_path, export_tflite=False)
    assert "Ran output_graph.pb: its outputs are within 0.0" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["2.0/deepspeech", "2.1/streaming"])
def test_offline_sherpa_onnx_gives_the_checkpoints_words_at_each_level(name, tmp_path):
    """These models do not normalise their input, and sherpa-onnx does."""
    model = {"checkpoint_dir": ROOT / "tests" / "formats" / name}
    model |= {"chunk_ms": 0} if "streaming" in name else {}
    alphabet = helpers.acoustic_model(**model).model.spec.alphabet
    export(**model, export_dir=tmp_path, export_sherpa=True, export_quantize=False)
    # The noise fills the clip's digital silence, whose features are all rounding error.
    audio = speech() + np.random.default_rng(0).normal(0, 3e-4, len(speech())).astype(np.float32)
    audio -= audio.mean()
    clips = [audio * np.float32(level / audio.std()) for level in (0.0005, 0.005, 0.03, 0.15)]
    wanted = greedy_decoder(alphabet)(checkpoint_outputs(clips, **model))
    assert len(set(wanted)) > 1
    got = helpers.sherpa_transcripts(tmp_path, clips, streams=False)
    assert [text.split() for text in got] == [text.split() for text in wanted]


@needs_peer
def test_coquis_client_runs_a_bytes_model_with_layer_norm(models, tmp_path):
    flags = {"export_quantize": False, "export_language": "fa", "export_beam_width": 64}
    path = export(**models["NORMED_BYTES"], export_dir=tmp_path, **flags)[0]
    clip = (speech(8000)[2000:3600] * 32767).astype(np.int16)
    (theirs,) = helpers.peer_transcripts(path, [clip], tmp_path)
    assert theirs
    assert theirs.encode("utf-8", "surrogateescape").decode("utf-8", "replace") == (
        stt.Model(path).stt(clip)
    )


@needs_peer
@needs_shared
@pytest.mark.parametrize("quantize", [False, True])
def test_coquis_client_gives_the_checkpoints_words(quantize, tmp_path):
    source, clips = {"load_checkpoint_dir": FIXTURES / "an4-256"}, helpers.an4_clips(2)
    path = export(**source, export_dir=tmp_path, export_quantize=quantize)[0]
    alphabet = ctc.Alphabet(FIXTURES / "alphabet.txt")
    outputs = checkpoint_outputs([clip / np.float32(32768) for clip in clips], **source)
    wanted = [ctc.ctc_beam_search_decoder(one, alphabet, 500)[0].transcript for one in outputs]
    got = helpers.peer_transcripts(path, clips, tmp_path)
    assert [text.split() for text in got] == [text.split() for text in wanted]
