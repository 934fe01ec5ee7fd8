"""When a run ends, and the learning rate on the way there."""

import math

from coqui_stt_training.base import log
from coqui_stt_training.config.settings import parse_seconds
from coqui_stt_training.config.training_flags import ScheduleFlags
from coqui_stt_training.training.state import RunState

_LONGEST_WARMUP_SHARE = 0.1
# Of --max_time, however long the frozen layers took.
_LEAST_TRAINING_SHARE = 0.25


class Schedule:
    def __init__(self, flags: ScheduleFlags) -> None:
        self.flags = flags
        self._seconds = parse_seconds("max_time", flags.max_time)
        has_other_limit = flags.max_steps or self._seconds
        self._epochs = None if has_other_limit and not flags.is_set("epochs") else flags.epochs

    def progress(self, state: RunState, steps_in_epoch: int) -> float:
        """From 0 to 1, by whichever limit is nearest."""
        shares = [0.0]
        if self._epochs is not None:
            epochs = state.run_epoch + state.position / steps_in_epoch
            shares.append(epochs / self._epochs if self._epochs else 1.0)
        if self.flags.max_steps:
            shares.append(state.run_step / self.flags.max_steps)
        if seconds := self._seconds * state.time_share:
            left = max(seconds - state.caching_seconds, _LEAST_TRAINING_SHARE * seconds)
            shares.append(state.seconds / left)
        return min(1.0, max(shares))

    def learning_rate(self, state: RunState, steps_in_epoch: int) -> float:
        """For the step about to be taken. Notes in `state` where the warm-up ended."""
        step, progress = state.run_step + 1, self.progress(state, steps_in_epoch)
        warmup = self.flags.warmup_steps
        if state.warmed_up_at is None:
            warmth = max(step / max(1, warmup), progress / _LONGEST_WARMUP_SHARE)
            if warmth < 1:
                return state.learning_rate * warmth * self._decay(1.0, progress)
            state.warmed_up_at = step
            if step < warmup:
                log.info(f"Ending the warm-up at step {step} and not {warmup}: the run is short.")
        return state.learning_rate * self._decay(step / state.warmed_up_at, progress)

    def _decay(self, warmups_done: float, progress: float) -> float:
        if self.flags.lr_schedule == "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        return 1 / math.sqrt(warmups_done) if self.flags.lr_schedule == "noam" else 1.0
