"""Writes this release's stored formats: python -m tests.formats.make_files tests/formats/X.Y

Run it once, when a format gets a new version. Never write over an earlier release's files.
"""

import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coqui_stt_ctcdecoder import Scorer
from coqui_stt_training import align, api, audit, build_scorer, transcribe
from coqui_stt_training.cli.tools import data_set_tool
from coqui_stt_training.decoding.confidence import write_calibration
from coqui_stt_training.hub.base_model import identify
from coqui_stt_training.importers.readers import text_folder
from coqui_stt_training.manifests.clip_audio import read_audio_file
from coqui_stt_training.manifests.sample import Dataset, Sample
from coqui_stt_training.models.conformer.config import ConformerSpec
from coqui_stt_training.models.deepspeech.config import DeepSpeechSpec
from coqui_stt_training.planning import adaptation, plan
from coqui_stt_training.planning.model import choose_model
from coqui_stt_training.stages.label_file import write_labels
from coqui_stt_training.stages.pseudo_labels import Label
from coqui_stt_training.text.alphabet import Alphabet
from tests import runs
from tests.exporting.helpers import acoustic_model, checkpoint_outputs, export, save_random_model
from tests.pretrained import tiny
from tests.support import DEMO, write_wav

WORDS = "eight four stop"
CLIP = "corpus/clip.wav"


def write_reports():
    """What we write for others to read, from the files in the current folder."""
    model = ["--checkpoint_dir", "deepspeech"]
    runs.write_manifest("bad.csv", [(CLIP, WORDS), ("missing.wav", WORDS)])
    flags = ["--train_files", "bad.csv", "--audit_report", "reports/audit.json"]
    with suppress(SystemExit):
        audit.main([*flags, "--checkpoint_dir", "reports/refused"])
    transcribe.main([*model, "--src", CLIP, "--dst", "reports/transcript.json"])
    align.main([*model, "--src", "one.csv", "--output_dir", "reports", "--output_format", "json"])
    runs.evaluate(
        {"load_checkpoint_dir": "deepspeech", "save_checkpoint_dir": "reports"},
        test_files=["bad.csv"],
        on_bad_samples="skip",
        test_output_file="reports/test.json",
    )


def write_packages():
    """The exports that our own client does not open as they are."""
    model = {"checkpoint_dir": "deepspeech"}
    export(**model, export_dir="packages/frozen", export_tflite=False, n_steps=-1)
    export(**model, export_dir="packages/saved", export_savedmodel=True)
    export(**model, export_dir="packages/zipped", export_zip=True, scorer_path="lm.scorer")
    shutil.rmtree("packages/zipped")


def _write_checkpoint(name, spec):
    """A model that knows the clip by heart, two steps into a run of its own."""
    scratch = save_random_model(Path("scratch"), spec)
    from coqui_stt_training.checkpoints.store import save_model

    flags = {"train_files": ["one.csv"], "skip_batch_test": True, "log_level": 2}
    flags |= {"lr_schedule": "constant", "warmup_steps": 0, "max_to_keep": 1}
    plain = ("speed_perturbation", "time_warp", "band_warp", "time_mask_share", "band_mask_share")
    flags |= dict.fromkeys((*plain, "dropout_rate"), 0)
    runs.train(flags, checkpoint_dir=scratch, epochs=400, learning_rate=0.01)
    learnt = runs.tensors(scratch / "final", "best")
    shutil.rmtree(scratch)
    weights = {weight: learnt[weight] for weight in spec.weight_shapes()}
    save_model(Path(name), spec, api.make_config(), weights, 0)
    dev_files = ["one.csv"] if name == "deepspeech" else []
    runs.train(flags, checkpoint_dir=name, dev_files=dev_files, epochs=2, learning_rate=1e-5)
    for folder in ("final", "summaries"):
        shutil.rmtree(Path(name, folder))
    for pattern in (".lock", "*.svg", *([] if dev_files else ["best_dev*"])):
        for path in Path(name).glob(pattern):
            path.unlink()


def write_adapted(folder="adapted"):
    """A head and LoRA, on a base that is named by a relative folder, `base`."""
    spec = tiny.ENCODERS["w2v_bert with LoRA"]()
    base = identify(str(tiny.W2V_BERT), "")
    spec = replace(spec, tuning=replace(spec.tuning, base=replace(base, name="base")))
    save_random_model(Path(folder), spec)
    shutil.copytree(tiny.W2V_BERT, "base")
    np.save(f"{folder}.npy", checkpoint_outputs([tiny.AUDIO], checkpoint_dir=folder)[0])
    shutil.rmtree("base")


def write_second_encoder(folder="second_encoder"):
    """A model with a second encoder. It holds all its weights, and so needs no base."""
    save_random_model(Path(folder), tiny.with_second_encoder())
    np.save(f"{folder}.npy", checkpoint_outputs([tiny.AUDIO], checkpoint_dir=folder)[0])


def write_tuned():
    """A scorer that lacks a word of the clip, and the Conformer's calibration."""
    Path("text.txt").write_text("eight fort stop\nstop it\n")
    runs.write_manifest("dev.csv", [(CLIP, WORDS)] * 34)
    flags = ["--checkpoint_dir=conformer", "--dev_files=dev.csv", "--package=tuned.scorer"]
    build_scorer.main(["--text=text.txt", *flags])
    model = acoustic_model(checkpoint_dir="conformer").model
    write_calibration(Path(), model, Scorer(scorer_path="tuned.scorer").tuning.calibration)
    for name in ("text.txt", "dev.csv"):
        Path(name).unlink()


def write_streaming():
    """A streaming Conformer, its chunked export, and labels that it wrote."""
    letters = Alphabet(tuple(sorted(set(WORDS))))
    spec = ConformerSpec(letters, 16000, 25, 10, "tiny", 24, 1, 2, 2, 7, 4, streaming=True)
    _write_checkpoint("streaming", replace(spec, max_distance=16))
    model = {"checkpoint_dir": "streaming"}
    np.save("streaming.npy", checkpoint_outputs([read_audio_file(CLIP, 16000)], **model)[0])
    export(**model, export_dir="chunked", export_sherpa=True, export_tflite=True)
    clips = Dataset("", [Sample(CLIP, "")], np.ones(1))
    write_labels(Path("labels.csv"), [Label(CLIP, WORDS, 0.9)], clips)
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(f"{Path.cwd()}/", ""))


def write_stopped():
    """A run that was stopped in LoRA, with its plan. Needs the folders `base` and `corpus`."""
    clock, steps = time.monotonic, []
    flags = {"train_files": ["one.csv"], "dev_files": ["one.csv"], "skip_batch_test": True}
    flags |= {"trackers": [], "max_to_keep": 1, "stall_secs": 0, "max_time": "100m"}
    origin = {"source": "pretrained base", "drop_source_layers": 0}
    with pytest.MonkeyPatch.context() as patch, runs.after_each_step(steps.append):
        patch.setattr(time, "monotonic", lambda: clock() + 600 * len(steps))
        patch.setattr(adaptation, "identify", lambda *a: replace(identify(*a), name="base"))
        patch.setattr(adaptation, "_HEAD_WIDTH", 8)
        patch.setattr(adaptation, "_HEAD_BLOCKS", 1)
        patch.setattr(plan, "_head_epochs", lambda _: 2)
        for module in ("planning.plan", "stages.train"):
            patch.setattr(f"coqui_stt_training.{module}.run_origin", lambda _: origin)
        runs.stop_in_step(4, flags, pretrained_model="base", checkpoint_dir="lora")
    for name in ("final", "encoder_cache"):
        shutil.rmtree(Path("lora", name))
    for name in (".lock", "learning_curve.svg"):
        Path("lora", name).unlink()
    shutil.move("lora", "stopped/lora")


def _write_everything():
    Path("corpus").mkdir()
    write_wav(CLIP, read_audio_file(DEMO / "clips/train-001.opus", 16000))
    Path("corpus/clip.txt").write_text(WORDS)
    runs.write_manifest("one.csv", [(CLIP, WORDS)])
    letters = Alphabet(tuple(sorted(set(WORDS))))
    pretrained = choose_model(api.make_config(pretrained_model=tiny.BASE), "evaluate", list).spec
    specs = {
        "deepspeech": DeepSpeechSpec(letters, 16000, 32, 20, 16, True, 20.0),
        "conformer": ConformerSpec(letters, 16000, 10, 10, "tiny", 16, 1, 2, 2, 7, 4),
        "wav2vec2": type(pretrained)(**vars(pretrained) | {"alphabet": letters}),
    }
    for name, spec in specs.items():
        _write_checkpoint(name, spec)
        (outputs,) = checkpoint_outputs([read_audio_file(CLIP, 16000)], checkpoint_dir=name)
        np.save(f"{name}.npy", outputs)
        both = {"export_tflite": True, "export_onnx": name == "wav2vec2"}
        export(checkpoint_dir=name, export_dir="exports", export_file_name=name, **both)
    build_scorer.main(["--text=one.csv", "--checkpoint_dir=deepspeech", "--package=lm.scorer"])
    for target in ("one.sdb", "one.tar.gz"):
        data_set_tool.main(["--sources", "one.csv", "--target", target])
    text_folder.main(["corpus"])
    Path("corpus/.import.lock").unlink()
    write_reports()
    write_packages()
    write_adapted()
    write_second_encoder()
    write_tuned()
    write_streaming()
    shutil.copytree(tiny.W2V_BERT, "base")
    write_stopped()
    shutil.rmtree("base")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])  # Relative paths keep this machine's folders out of the files.
    _write_everything()
