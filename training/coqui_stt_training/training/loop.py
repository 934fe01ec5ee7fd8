"""The training loop. All that it remembers is in `RunState`, so it can go on from any save."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import AuditRefused, CheckpointError, Diverged, Stopped
from coqui_stt_training.base.heartbeat import activity
from coqui_stt_training.data.batch import Batch
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.evaluation.report import RULE
from coqui_stt_training.training.divergence import DivergenceGuard
from coqui_stt_training.training.model_selection import ModelSelection
from coqui_stt_training.training.phases import TRAINING, show_phase
from coqui_stt_training.training.replicas import Replicas
from coqui_stt_training.training.saver import Saver
from coqui_stt_training.training.schedule import Schedule
from coqui_stt_training.training.signals import StopRequest
from coqui_stt_training.training.state import RunState
from coqui_stt_training.training.step import TrainingStep
from coqui_stt_training.training.trackers.group import Trackers
from coqui_stt_training.training.training_set import StepPlan, TrainingSet
from coqui_stt_training.training.watchdog import Watchdog


@dataclass
class Loop:
    state: RunState
    replicas: Replicas
    training_set: TrainingSet
    loader: Loader
    step: TrainingStep
    guard: DivergenceGuard
    schedule: Schedule
    selection: ModelSelection
    saver: Saver
    stop: StopRequest
    watchdog: Watchdog
    bars: bool
    trackers: Trackers = field(default_factory=Trackers)
    _clock_zero: float | None = None
    """When the run would have started, had it never been stopped."""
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
        if state.run_step and (not self.schedule.flags.validate_every_steps or self._is_over(plan)):
            self._validate()
        is_over = self._is_over(plan)
        state.epoch += state.position > 0
        state.start_epoch()
        if log.enabled(log.INFO):
            log.plain(RULE)
        return is_over

    def _train(self, plan: list[StepPlan]) -> None:
        state, period = self.state, self.schedule.flags.validate_every_steps
        steps = self.training_set.steps(plan, state, self.loader)
        with show_phase(TRAINING, state.run_epoch, len(plan), self.bars) as update:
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
            self.guard.reject(every_loss, self.saver.folder if self.saver.best else "")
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
        if self.state.validated_step != self.state.step:
            self.guard.check_weights()
            self.selection.validate(self.trackers)
