"""The training loop. All that it remembers is in `RunState`, so it can go on from any save."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import (
    AuditRefused,
    CheckpointError,
    Diverged,
    Stopped,
)
from coqui_stt_training.base.heartbeat import activity
from coqui_stt_training.checkpoints.folder import Checkpoint
from coqui_stt_training.checkpoints.loading import load_model
from coqui_stt_training.checkpoints.model_choice import ModelChoice
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.batch import Batch
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.evaluation.report import RULE
from coqui_stt_training.evaluation.results import SetResult
from coqui_stt_training.inference.acoustic import AcousticModel
from coqui_stt_training.training.divergence import DivergenceGuard
from coqui_stt_training.training.phases import TRAINING, show_phase
from coqui_stt_training.training.previews import make_previews
from coqui_stt_training.training.replicas import Replicas
from coqui_stt_training.training.saver import DevScore, Saver
from coqui_stt_training.training.schedule import Schedule
from coqui_stt_training.training.signals import StopRequest
from coqui_stt_training.training.state import RunState
from coqui_stt_training.training.step import TrainingStep
from coqui_stt_training.training.trackers.base import Trackers
from coqui_stt_training.training.training_set import StepPlan, TrainingSet
from coqui_stt_training.training.validation import Validator
from coqui_stt_training.training.watchdog import Watchdog

_SECONDS_BETWEEN_PREVIEWS = 120


@dataclass
class Loop:
    config: SttConfig
    state: RunState
    replicas: Replicas
    training_set: TrainingSet
    loader: Loader
    step: TrainingStep
    guard: DivergenceGuard
    schedule: Schedule
    acoustic: AcousticModel
    dev: Validator
    metrics: Validator
    saver: Saver
    stop: StopRequest
    watchdog: Watchdog
    trackers: Trackers = field(default_factory=lambda: Trackers({}))
    last_dev: SetResult | None = None
    _clock_zero: float | None = None
    """When the run would have started, had it never been stopped."""
    _previewed_at: float = -math.inf
    _stepped_at: float = field(default_factory=time.monotonic)
    _is_updating: bool = False

    def run(self) -> Path:
        """Returns the folder of the final model."""
        try:
            while not self._epoch():
                self._save()
        except (Diverged, CheckpointError):
            raise
        except (Stopped, Exception) as error:
            # Only a failure inside an update leaves something half done.
            if not self._is_updating:
                saved = self._save()
                with suppress(OSError):
                    log.info(f"Saved {saved}. Run the same command to go on from there.")
            if isinstance(error, OSError):
                self.stop.check()  # A closed terminal fails a write, but SIGHUP is the cause.
            raise
        # In this order, a run counts as finished only once it has its final model.
        with activity("saving the final model"):
            final_model = self.saver.save_final()
        self.state.finished = True
        self._save()
        return final_model

    def _epoch(self) -> bool:
        """Returns whether the run is over."""
        state, plan = self.state, self.training_set.plan(self.state)
        if state.position or not self._is_over(plan):
            self._train(plan)
        had_clips = state.loss_clips or self.guard.last_rejected_step >= state.step - len(plan)
        if state.position == len(plan) and not had_clips and not state.rejected_steps:
            raise AuditRefused("Every training row was skipped. Mend the rows named above.")
        if state.run_step and (not self.config.validate_every_steps or self._is_over(plan)):
            self._validate()
        is_over = self._is_over(plan)
        state.epoch += state.position > 0
        state.start_epoch()
        if log.enabled(log.INFO):
            log.plain(RULE)
        return is_over

    def _train(self, plan: list[StepPlan]) -> None:
        state, period = self.state, self.config.validate_every_steps
        steps = self.training_set.steps(plan, state, self.loader)
        bars = self.config.show_progressbar
        with show_phase(TRAINING, state.run_epoch, len(plan), bars) as update:
            while True:
                update(state.position, state.loss_sum / max(1, state.loss_clips))
                if period and state.run_step and state.run_step % period == 0:
                    self._validate()
                if state.position == len(plan) or self._is_over(plan):
                    return
                self.stop.check()
                if self.saver.is_due():
                    self._save()
                self._step(steps, plan)

    def _is_over(self, plan: list[StepPlan]) -> bool:
        return self.state.stopped_early or self.schedule.progress(self.state, len(plan)) >= 1

    def _save(self) -> Path:
        self.guard.check_weights()
        self.watchdog.waiting_for("a checkpoint to be written")
        with activity("saving a checkpoint"):
            return self.saver.save_last()

    def _step(self, steps: Iterator[list[Batch]], plan: list[StepPlan]) -> None:
        state, seconds = self.state, self.training_set.dataset.seconds
        planned = [index for batch in plan[state.position] for index in batch]
        self.watchdog.waiting_for(f"the data of step {state.step + 1}")
        batches = next(steps)
        self.watchdog.waiting_for(f"step {state.step + 1} on {self.replicas.count} device(s)")
        gradients = self.step.gradients(batches, 1 / len(planned), state.loss_scale)
        gradients = self.step.all_reduce(gradients)
        own_losses = [pair for device in gradients for pair in device.losses]
        if self._clock_zero is None:
            # The first step also traces the model. That is start-up, and not the schedule's time.
            self._clock_zero = time.monotonic() - state.seconds
        reports = self.replicas.gather(
            [own_losses, self.stop.received, time.monotonic() - self._clock_zero]
        )
        losses, signals, clocks = zip(*reports, strict=True)
        rate, norm = self.schedule.learning_rate(state, len(plan)), gradients[0].norm()
        every_loss = [pair for worker in losses for pair in worker]
        total = sum(loss for _, loss in every_loss)
        is_applied = bool(every_loss) and math.isfinite(total + norm)
        if is_applied:
            self._is_updating = True
            self.step.update(gradients, norm, rate)
            self._is_updating = False
            self.guard.accept(batches)
            state.loss_sum += math.fsum(loss for _, loss in every_loss)
            state.loss_clips += len(every_loss)
        elif every_loss:
            best_folder = self.config.save_checkpoint_dir if self.saver.best else ""
            self.guard.reject(every_loss, best_folder)
        state.step += 1
        state.position += 1
        state.seconds = clocks[0]
        self.stop.agreed = next(filter(None, signals), None)
        elapsed = time.monotonic() - self._stepped_at
        self._stepped_at += elapsed
        if is_applied:
            values = {
                "step_loss": total / len(every_loss),
                "learning_rate": rate,
                "gradient_norm": norm,
                "audio_seconds_per_second": float(seconds[planned].sum()) / elapsed,
                "memory_mb": psutil.Process().memory_info().rss / 1e6,
            }
            self.trackers.scalars("train", state.step, values)

    def _validate(self) -> None:
        state = self.state
        if state.validated_step == state.step:
            return
        self.guard.check_weights()
        # All passes come first: any may be abandoned, and then nothing must have changed.
        dev, metrics = (
            validator.run(self.acoustic, state.run_epoch) if validator.datasets else None
            for validator in (self.dev, self.metrics)
        )
        self.last_dev = dev
        if dev and not self._make_comparable(dev):
            log.warn(
                f"Only {len(dev.samples):,} of {self.dev.clip_count:,} dev clips were scored, or "
                "they changed meanwhile. This validation does not count for the best model, "
                "early stopping or the learning rate."
            )
            dev = None
        for role, result in (("dev", dev), ("metrics", metrics)):
            if result:
                values = {"step_loss": result.loss, "wer": result.wer, "cer": result.cer}
                self.trackers.scalars(role, state.step, values)
        if dev:
            self._send_previews()
            self.saver.offer_best(self._score(dev))
            self._react_to_stall(dev.loss)
        state.validated_step = state.step

    def _make_comparable(self, dev: SetResult) -> bool:
        """Brings all that `dev` competes with onto its clips, if those are most of the set."""
        state, clips = self.state, self.dev.fingerprint_of(dev)
        is_representative = 2 * len(dev.samples) > self.dev.clip_count
        if not is_representative or not self.saver.rescore_best(clips, self._evaluate):
            return False
        if state.dev_data != clips:
            state.dev_data, state.stall_reference, state.stalls = clips, None, 0
        return True

    def _evaluate(self, checkpoint: Checkpoint) -> DevScore:
        with activity(f"validating {checkpoint.prefix}"):
            model = load_model(ModelChoice(self.acoustic.model.spec, checkpoint))
            result = self.dev.run_quietly(AcousticModel(model))
        log.info(f"The loss to beat is {result.loss:f}, that of {checkpoint.prefix}.")
        return self._score(result)

    def _score(self, dev: SetResult) -> DevScore:
        values = {"loss": dev.loss, "wer": dev.wer, "cer": dev.cer}
        return DevScore(values, self.dev.fingerprint_of(dev))

    def _send_previews(self) -> None:
        is_due = time.monotonic() - self._previewed_at >= _SECONDS_BETWEEN_PREVIEWS
        if is_due and self.config.trackers and self.replicas.cluster.is_chief:
            previews = make_previews(self.acoustic, self.dev.datasets[0].samples)
            self.trackers.previews(self.state.step, previews)
            self._previewed_at = time.monotonic()

    def _react_to_stall(self, loss: float) -> None:
        state, config = self.state, self.config
        # The reference moves only on progress, so that small gains add up to it.
        if state.stall_reference is None or loss <= state.stall_reference - config.es_min_delta:
            state.stall_reference, state.stalls = loss, 0
            return
        state.stalls += 1
        state.validated_step = state.step
        if config.early_stop and state.stalls >= config.es_epochs:
            state.stopped_early = True
            log.info(f"Early stop triggered: the dev loss has stalled {state.stalls} times.")
        elif config.reduce_lr_on_plateau and state.stalls % config.plateau_epochs == 0:
            state.learning_rate *= config.plateau_reduction
            self.saver.return_to_best()
            log.info(f"Encountered a plateau, reducing learning rate to {state.learning_rate:g}")
