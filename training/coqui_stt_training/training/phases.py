"""How a pass over a set shows itself: as a bar, or as Coqui STT's pair of log lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from coqui_stt_training.base import log
from coqui_stt_training.base.progress import Progress


class Phase(NamedTuple):
    title: str
    line_before: str
    line_after: str


TRAINING = Phase("Training", "Training epoch {}...", "Finished training epoch {}")
VALIDATION = Phase(
    "Validation", "Validating epoch {} on {}...", "Finished validating epoch {} on {}"
)
METRICS = Phase("Metrics", "Metrics for epoch {} on {}...", "Metrics for epoch {} on {}")


@contextmanager
def show_phase(
    phase: Phase, epoch: int, steps: int, bars: bool, source: str = ""
) -> Iterator[Callable[..., None]]:
    """Yields a function that takes the steps done, the mean loss so far, and any remark."""
    suffix = f" | Dataset: {source}" if source else ""
    mean_loss, last_remark = float("nan"), ""
    if not bars:
        log.info(phase.line_before.format(epoch, source))
    with Progress(f"Epoch {epoch} | {phase.title:>10}", steps, show=bars) as progress:

        def update(done: int, loss: float, remark: str = "") -> None:
            nonlocal mean_loss, last_remark
            mean_loss, last_remark = loss, remark
            progress.update(done, f"Steps: {done} | Loss: {loss:f}{suffix}{remark}")

        yield update
    if not bars:
        log.info(f"{phase.line_after.format(epoch, source)} - loss: {mean_loss:f}")
        if last_remark:
            log.info(last_remark.removeprefix(" | "))
