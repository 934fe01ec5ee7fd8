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
) -> Iterator[Callable[[int, float], None]]:
    """Yields a function that takes the steps done and the mean loss so far."""
    suffix = f" | Dataset: {source}" if source else ""
    mean_loss = float("nan")
    if not bars:
        log.info(phase.line_before.format(epoch, source))
    with Progress(f"Epoch {epoch} | {phase.title:>10}", steps, show=bars) as progress:

        def update(done: int, loss: float) -> None:
            nonlocal mean_loss
            mean_loss = loss
            progress.update(done, f"Steps: {done} | Loss: {loss:f}{suffix}")

        yield update
    if not bars:
        log.info(f"{phase.line_after.format(epoch, source)} - loss: {mean_loss:f}")
