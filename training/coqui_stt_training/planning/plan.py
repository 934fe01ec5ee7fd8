"""The plan of a training run: made once, printed, saved before step 1 and read on resume."""

import hashlib
import json
import math
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.base.paths import is_same_file
from coqui_stt_training.config.data_flags import AugmentFlags, UnlabeledFlags
from coqui_stt_training.config.settings import SttConfig, parse_seconds
from coqui_stt_training.config.training_flags import TrainingFlags
from coqui_stt_training.features.front_ends import FrontEnd
from coqui_stt_training.models.cached_layers import CachedLayers
from coqui_stt_training.models.encoder import EncoderSpec
from coqui_stt_training.models.spec import ModelSpec
from coqui_stt_training.planning.adaptation import describe_tuning, head_then_lora, with_adaptation
from coqui_stt_training.planning.cache_room import cache_prefix, room_in_seconds
from coqui_stt_training.planning.model import ModelChoice
from coqui_stt_training.planning.plan_file import SavedPlan, read_plan
from coqui_stt_training.planning.settings import Settings, settings_for
from coqui_stt_training.planning.stages import (
    Caching,
    EarlierRun,
    LabelStage,
    LastRound,
    ScorerStage,
    Stage,
    StageResult,
    TrainStage,
    VoicesStage,
)
from coqui_stt_training.planning.start import run_origin

# A head gains little after 60 epochs of 15 minutes, and LoRA then makes better use of the time.
_MOST_HEAD_EPOCHS, _SMALL_SET_SECONDS, _FEWEST_HEAD_EPOCHS = 60, 900, 10
_CACHING_SHARES = {"head": 0.45, "lora": 0.15, "full": 0.15}
# The plan caches no less than this, so that the audit refuses a disk that is nearly full.
_LEAST_CACHED_SECONDS = 600
# Frozen layers are slow, so a timed run validates on no more audio than this, or than --max_time.
_ENOUGH_DEV_SECONDS = 1800
# When the speech has grown by this factor, the head, which is far faster, learns it before LoRA.
_GROWTH_FOR_THE_HEAD = 2
# The most of --max_time that a teacher may take, if the student has frozen layers.
_LABELLING_SHARE = 0.2
_FLAGS_THAT_DECIDE_THE_STAGES = (
    "load_train teacher adaptation encoder_layers tuned_layers lora_rank cached_copies"
)
# If one of these changes after a run has finished, the next run gets all of --max_time.
_FLAGS_OF_ANOTHER_EXPERIMENT = {
    own.name for group in (TrainingFlags, AugmentFlags, UnlabeledFlags) for own in fields(group)
}.union(_FLAGS_THAT_DECIDE_THE_STAGES.split()) - {"max_time"}
_Finishing = ScorerStage | VoicesStage


@dataclass(frozen=True)
class Facts:
    """What planning needs to know of the data. Measuring it needs no model."""

    training_seconds: float
    dev_seconds: float
    characters_per_second: float
    fingerprint: str = ""
    """It changes with the clips and transcripts of the training and dev sets."""
    names_speakers: bool = False


@dataclass(frozen=True)
class RunPlan:
    config: SttConfig
    start: ModelChoice
    """The model that the first stage takes, or the checkpoint at which the run was stopped."""
    stages: tuple[Stage, ...]
    done: tuple[StageResult, ...]
    """The results of the stages that had ended before the run was stopped."""
    facts: Facts

    @property
    def folder(self) -> Path:
        return Path(self.config.save_checkpoint_dir)

    @property
    def training_to_do(self) -> list[TrainStage]:
        return [one for one in self.stages[len(self.done) :] if isinstance(one, TrainStage)]

    def spec_of(self, stage: TrainStage) -> ModelSpec:
        spec = self.start.spec
        return spec.retuned(**stage.tuning) if isinstance(spec, EncoderSpec) else spec

    def settings_of(self, stage: TrainStage) -> Settings:
        return settings_for(self.config, self.spec_of(stage), stage.recipe)

    def to_save(self) -> SavedPlan:
        identity = _request(self.config), _origin(self.config, self.start)
        data = self.facts.fingerprint, self.facts.training_seconds
        return SavedPlan(*identity, self.stages, self.done, *data)

    def announce(self) -> None:
        config, spec = self.config, self.start.spec
        limits = [
            f"--{n} {config[n]}" for n in ("epochs", "max_steps", "max_time") if config.is_set(n)
        ]
        lines = [
            f"The plan, for a {spec.model_type} model with {spec.alphabet.size} labels, "
            f"within {' and '.join(limits) or f'{config.epochs} epochs'}:"
        ]
        for number, stage in enumerate(self.stages, 1):
            done = " (done)" if number <= len(self.done) else ""
            lines.append(f"  {number}. {stage.summary}{done}")
        if isinstance(spec, EncoderSpec) and spec.second:
            alone = replace(spec, second=None).parameter_count
            name = (
                spec.base.second.name if spec.base and spec.base.second else spec.second.model_type
            )
            lines.append(
                f"The head also reads a second encoder, {name}. That gives fewer errors, and a "
                f"slower model of {spec.parameter_count / 1e6:,.0f} million weights and not "
                f"{alone / 1e6:,.0f}. For a new model, --second_encoder none declines it."
            )
        log.info("\n".join(lines))


def plan_run(config: SttConfig, start: ModelChoice, facts: Facts) -> RunPlan:
    """Read the plan of a stopped run, or make one.

    No timing and no device has a say in it. The free disk decides only how much is cached.
    """
    start = with_adaptation(start, config, facts.training_seconds)
    saved = read_plan(Path(config.save_checkpoint_dir)) if config.save_checkpoint_dir else None
    if saved and _goes_on(saved, config, start):
        # The flags and the data of the last stages may have changed since.
        kept = [stage for stage in saved.stages if not isinstance(stage, _Finishing)]
        stages = [*kept, *_finishing_stages(config, start.spec, facts)]
        return RunPlan(config, start, tuple(stages), saved.done[: len(kept)], facts)
    is_finished = bool(start.record.get("finished")) and _is_from_save_folder(config, start)
    is_same_data = saved is not None and saved.data == facts.fingerprint
    growth = facts.training_seconds / saved.training_seconds if saved and is_finished else 1
    stages = _stages(config, start, facts, growth >= _GROWTH_FOR_THE_HEAD)
    done: tuple[StageResult, ...] = ()
    if is_finished and is_same_data and start.continues:
        stages, done = _after_finished_run(config, start.record, stages)
    elif is_finished and not is_same_data and facts.dev_seconds and start.spec.huggingface:
        summary = "The data has changed. Keep the last round's model, and go on from it."
        stages.insert(0, LastRound(summary=summary))
    stages += _finishing_stages(config, start.spec, facts)
    return RunPlan(config, start, tuple(stages), done, facts)


def _is_from_save_folder(config: SttConfig, start: ModelChoice) -> bool:
    """A model whose alphabet has new letters does not continue its run, but is the folder's own."""
    if start.has_new_letters and start.checkpoint:
        return is_same_file(start.checkpoint.prefix.parent, config.save_checkpoint_dir)
    return start.continues


def _after_finished_run(
    config: SttConfig, record: dict[str, Any], stages: list[Stage]
) -> tuple[list[Stage], tuple[StageResult, ...]]:
    """On the same data, --max_time counts the earlier run too, and new text needs no training."""
    earlier, given = record.get("flags", {}), json.loads(json.dumps(config.given(), default=str))
    changed = {name for name in earlier | given if earlier.get(name) != given.get(name)}
    spent = parse_seconds("max_time", earlier.get("max_time", ""))
    more = parse_seconds("max_time", config.max_time) - spent
    if changed & _FLAGS_OF_ANOTHER_EXPERIMENT:
        return stages, ()
    if _only_time_limits(config) and spent:
        summary = f"An earlier run trained for {earlier['max_time']}. "
        if more > 0:
            summary += f"This one adds {timedelta(seconds=round(more))}."
        else:
            summary, stages = summary + "Give a larger --max_time to train more.", []
    elif changed == {"text_files"}:
        summary, stages = "An earlier run trained the model, and only the text is new.", []
    else:
        return stages, ()
    result = StageResult(model=".", seconds=spent, step=record["step"])
    return [EarlierRun(summary=summary), *stages], (result,)


def _finishing_stages(config: SttConfig, spec: ModelSpec, facts: Facts) -> list[Stage]:
    stages = _scorer_stage(config, spec, facts)
    if facts.names_speakers and isinstance(spec, EncoderSpec) and spec.tuning.cached_layers:
        stages.append(VoicesStage(summary="Learn the voices of the speakers whom the rows name."))
    return stages


def _scorer_stage(config: SttConfig, spec: ModelSpec, facts: Facts) -> list[Stage]:
    reasons = {
        "a DeepSpeech model gets its scorer from build_scorer": spec.fits_coqui_graph,
        "a model of phones takes no scorer": spec.alphabet.has_phones,
        "--scorer_path is given": config.scorer_path,
        "a scorer is tuned on --dev_files": not facts.dev_seconds,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), ""):
        if config.text_files:
            raise FlagError(
                f"--text_files cannot be used, since {reason}. Drop it, or change that."
            )
        return []
    return [ScorerStage(summary="Build a scorer from the text, and keep it if it helps on dev.")]


def _request(config: SttConfig) -> dict[str, Any]:
    """Return what the list of stages depends on. If the user changes it, we plan again."""
    request = {name: config[name] for name in _FLAGS_THAT_DECIDE_THE_STAGES.split()}
    return request | {"timed": _only_time_limits(config)}


def _goes_on(saved: SavedPlan, config: SttConfig, start: ModelChoice) -> bool:
    if len(saved.done) >= len(saved.stages) or saved.request != _request(config):
        return False
    # Once all training is done, a new plan takes account of any new --max_time.
    to_do = saved.stages[len(saved.done) :]
    if _only_time_limits(config) and all(isinstance(stage, _Finishing) for stage in to_do):
        return False
    if start.continues and start.record.get("stage") in {stage.id for stage in saved.stages}:
        return True
    # The run may have been stopped before its first checkpoint.
    ended = zip(saved.stages, saved.done, strict=False)
    has_trained = any(result.step for stage, result in ended if not isinstance(stage, LastRound))
    return not has_trained and saved.origin == _origin(config, start)


def _origin(config: SttConfig, start: ModelChoice) -> dict[str, Any]:
    model = hashlib.sha256(ascii(start.spec).encode()).hexdigest()[:16]
    return run_origin(config) | {"model": model, "step": start.record.get("step")}


def _only_time_limits(config: SttConfig) -> bool:
    return bool(config.max_time) and not (config.max_steps or config.is_set("epochs"))


def _stages(config: SttConfig, start: ModelChoice, facts: Facts, has_grown: bool) -> list[Stage]:
    spec = start.spec
    # A stopped run may have no plan to go by: release 2.1 saved none, and flags can change.
    is_stopped = start.resumes or (start.continues and start.record.get("lora_follows", False))
    main, later = _train_stage(config, spec, facts, spec.front_end), []
    if isinstance(spec, EncoderSpec) and config.adaptation == "auto" and _only_time_limits(config):
        tuning = spec.tuning
        can_freeze_lora = tuning.method == "lora" and tuning.mixed_layers and tuning.cached_layers
        if tuning.method == "head" or (has_grown and can_freeze_lora):
            changes = head_then_lora(spec, config)
            # The stages share one cache, and the head's outputs take the most room in it.
            largest = spec.retuned(**changes[0]).front_end
            main, lora = (
                replace(_train_stage(config, spec.retuned(**one), facts, largest), tuning=one)
                for one in changes
            )
            main = replace(main, enough_epochs=_head_epochs(facts.training_seconds))
            later = [replace(lora, summary=f"With any time left: {lora.summary}")]
    first = replace(main, id=start.record.get("stage", "")) if is_stopped else main
    if not config.teacher:
        return [first, *later]
    # A student with frozen layers must run them on all that is labelled, within its time.
    share = _LABELLING_SHARE if config.max_time and main.caching.time_share else 0.0
    summary = f"Label --unlabeled_files with {config.teacher}."
    return [LabelStage(summary=summary, teacher=config.teacher, share=share), first, *later]


def _head_epochs(training_seconds: float) -> int:
    """Four times the speech gets half the epochs, which is twice the steps."""
    sets = max(1.0, training_seconds / _SMALL_SET_SECONDS)
    return max(_FEWEST_HEAD_EPOCHS, round(_MOST_HEAD_EPOCHS / math.sqrt(sets)))


def _train_stage(config: SttConfig, spec: ModelSpec, facts: Facts, cached: FrontEnd) -> TrainStage:
    recipe = spec.recipe(facts.characters_per_second)
    if not isinstance(spec, EncoderSpec):
        return TrainStage(summary="Train the network.", recipe=recipe)
    stage = TrainStage(
        summary=describe_tuning(spec), recipe=recipe, ends_when_stalled=_only_time_limits(config)
    )
    if isinstance(spec.front_end, CachedLayers) and isinstance(cached, CachedLayers):
        return _with_caching(stage, config, spec.tuning.method, facts, cached)
    return stage


def _with_caching(
    stage: TrainStage, config: SttConfig, method: str, facts: Facts, front_end: CachedLayers
) -> TrainStage:
    """Fit the frozen layers' work to the disk and the time, and say what that leaves out."""
    summary, dev = stage.summary, facts.dev_seconds
    is_timed, most_dev = _only_time_limits(config), 0.0
    if is_timed:
        most_dev = max(_ENOUGH_DEV_SECONDS, parse_seconds("max_time", config.max_time))
        if dev > most_dev:
            summary += (
                f" It validates on {most_dev / 60:.0f} of the dev set's {dev / 60:.0f} minutes."
            )
    prefix = cache_prefix(config.feature_cache, config.save_checkpoint_dir)
    room = max(
        _LEAST_CACHED_SECONDS, room_in_seconds(front_end, prefix) - min(dev, most_dev or dev)
    )
    # The head alone is so fast that encoding a clip for one use would waste its time.
    leaves_out = is_timed and method == "head"
    if facts.training_seconds > room:
        rest = "left out" if leaves_out else "encoded at each use"
        hours = f"{room / 3600:,.1f} of the {facts.training_seconds / 3600:,.1f} hours"
        summary += f" The disk has room for {hours}, and the rest is {rest}."
    caching = Caching(_CACHING_SHARES[method], room, leaves_out)
    return replace(stage, summary=summary, caching=caching, most_dev_seconds=most_dev)
