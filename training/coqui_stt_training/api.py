"""The Python interface. Each function takes a config from `make_config`, and keeps no state.

TensorFlow loads only once the flags and the data have passed, hence the imports inside functions.
"""

import gc
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coqui_stt_training.auditing.run import Prepared, prepare
from coqui_stt_training.base import log
from coqui_stt_training.base.cluster import Cluster, find_cluster
from coqui_stt_training.base.errors import DataError, FlagError
from coqui_stt_training.base.heartbeat import activity
from coqui_stt_training.checkpoints.calibration import read_calibration
from coqui_stt_training.checkpoints.lock import locked
from coqui_stt_training.checkpoints.model_choice import ModelChoice, choose_model
from coqui_stt_training.checkpoints.teacher_choice import check_unlabeled_flags
from coqui_stt_training.compat.flags import mention_idle_flags
from coqui_stt_training.config.fields import as_list, is_dataframe
from coqui_stt_training.config.flags import build_config
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.audio import read_audio_file
from coqui_stt_training.data.auto_split import apply_auto_split
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.data.manifest import read_dataframe, save_dataframe
from coqui_stt_training.decoding.decoders import beam_for_tests, make_decoder
from coqui_stt_training.evaluation.long_form import transcribe_clip
from coqui_stt_training.evaluation.reporting import check_report_flags
from coqui_stt_training.evaluation.results import SetResult
from coqui_stt_training.exporting.plan import Plan, check_model, mention_unused_flags, plan_export
from coqui_stt_training.inference.examples import ModelOutput
from coqui_stt_training.models.recipe import with_recipe
from coqui_stt_training.nn.runtime import start_tensorflow

if TYPE_CHECKING:
    from coqui_stt_training.inference.acoustic import AcousticModel
    from coqui_stt_training.training.session import TrainingResult

__all__ = [
    "SttConfig",
    "evaluate",
    "export",
    "make_config",
    "read_dataframe",
    "save_dataframe",
    "train",
    "transcribe_file",
]


def make_config(**flags: Any) -> SttConfig:
    """A checked and frozen config, from Python values. A DataFrame may stand for a manifest."""
    for name, value in flags.items():
        if name.endswith("_files"):
            flags[name] = [save_dataframe(v) if is_dataframe(v) else v for v in as_list(value)]
        elif name == "auto_input_dataset" and is_dataframe(value):
            flags[name] = save_dataframe(value)
    return build_config(SttConfig, flags)


def train(config: SttConfig) -> "TrainingResult":
    """Audit, probe, train and validate. Tests and the export are checked, but not run."""
    cluster = find_cluster()
    if not cluster.is_chief:
        config = config.changed(log_level=max(config.log_level, log.WARNING))
    config = begin(config, needs="train_files")
    if not config.save_checkpoint_dir:
        raise FlagError(
            "Name a folder for the model with --checkpoint_dir or --save_checkpoint_dir."
        )
    for name in ("early_stop", "reduce_lr_on_plateau"):
        if getattr(config, name) and not config.dev_files:
            log.warn(f"--{name} has no effect without --dev_files.")
    check_unlabeled_flags(config)
    plan = plan_export(config) if config.export_dir and cluster.is_chief else None
    with locked(Path(config.save_checkpoint_dir)) if cluster.is_chief else nullcontext():
        result = _run(config, plan, cluster)
        if not result.lora_follows:
            return result
        gc.collect()  # The first run's model.
        second = _run(config.overriding({"load_train": "auto"}), plan, cluster)
        return replace(second, training_seconds=result.training_seconds + second.training_seconds)


def _run(config: SttConfig, plan: Plan | None, cluster: Cluster) -> "TrainingResult":
    prepared = prepare(config, "train", is_chief=cluster.is_chief)
    if plan:
        check_model(config, plan, prepared.choice.spec)
    config = with_recipe(config, prepared.choice.spec)
    with activity("loading TensorFlow"):
        start_tensorflow(config)
        from coqui_stt_training.training.session import run_training

    return run_training(config, prepared, cluster)


def evaluate(config: SttConfig, *, lexicon: bool = False) -> list[SetResult]:
    """Print a report on each of `test_files`. With `lexicon`, keep to `vocab_file`'s words."""
    config = begin(config, needs="test_files")
    check_report_flags(config)
    prepared = prepare(config, "evaluate")
    spec, beam = prepared.choice.spec, beam_for_tests(config)
    decoder = make_decoder(config, spec.alphabet, beam, lexicon, spec.is_open_by_default)
    acoustic = load_acoustic_model(config, prepared.choice)
    from coqui_stt_training.evaluation.testing import run_tests

    with Loader(prepared.bad_samples.report) as loader:
        return run_tests(config, acoustic, decoder, prepared.test, loader)


def export(config: SttConfig) -> list[Path]:
    """Write the model to `export_dir`, once it has been run and checked. Returns the files."""
    config = begin(config, needs="export_dir")
    plan = plan_export(config)
    choice = choose_model(config, "evaluate", list)
    check_model(config, plan, choice.spec)
    mention_unused_flags(config, plan, choice.spec)
    acoustic = load_acoustic_model(config.overriding({"frozen_precision": "float32"}), choice)
    from coqui_stt_training.exporting.pipeline import run_export

    with activity("exporting"):
        return run_export(config, plan, acoustic)


def transcribe_file(config: SttConfig, path: str | Path, *, lexicon: bool = False) -> str:
    """The words in one audio file of any format, rate and channel count."""
    config = begin(config)
    choice = choose_model(config, "evaluate", list)
    audio = read_audio_file(path, choice.spec.sample_rate)
    if not choice.spec.output_frames(len(audio)):
        raise DataError(f"{path} is shorter than one frame of the model. Give a longer clip.")
    beam = beam_for_tests(config) if lexicon else config.beam_width
    decoder = make_decoder(
        config, choice.spec.alphabet, beam, lexicon, choice.spec.is_open_by_default
    )
    acoustic = load_acoustic_model(config, choice)
    return transcribe_clip(acoustic, decoder, audio, config.show_progressbar)


def begin(config: SttConfig, needs: str = "") -> SttConfig:
    """What every entry does first. `needs` names a flag that must have a value."""
    log.set_level(config.log_level)
    mention_idle_flags(config)
    config = apply_auto_split(config)
    if needs and not getattr(config, needs):
        raise FlagError(f"Nothing to do. Give --{needs}; --help describes it.")
    return config


def load_acoustic_model(config: SttConfig, choice: ModelChoice) -> "AcousticModel":
    with activity("loading TensorFlow"):
        start_tensorflow(config)
    from coqui_stt_training.checkpoints.loading import load_model
    from coqui_stt_training.inference.acoustic import AcousticModel

    if choice.checkpoint:
        choice.checkpoint.announce()
    with activity("loading the model"):
        acoustic = AcousticModel(load_model(choice, frozen_precision=config.frozen_precision))
    if choice.checkpoint and not choice.checkpoint.is_published:
        acoustic.calibration = read_calibration(choice.checkpoint.prefix.parent, acoustic.model)
    return acoustic


def outputs_on_test_sets(config: SttConfig, prepared: Prepared) -> list[ModelOutput]:
    """For tuning, which decodes them many times."""
    acoustic = load_acoustic_model(config, prepared.choice)
    from coqui_stt_training.evaluation.testing import outputs_for_test

    with Loader(prepared.bad_samples.report) as loader:
        return [o for one in prepared.test for o in outputs_for_test(config, acoustic, one, loader)]
