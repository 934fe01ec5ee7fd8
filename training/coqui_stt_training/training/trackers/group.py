"""The trackers of a run, and the guard that keeps one from harming it."""

import dataclasses
import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.training.previews import Preview
from coqui_stt_training.training.state import RunState
from coqui_stt_training.training.trackers.history import CURVES, HISTORY, History, LearningCurves
from coqui_stt_training.training.trackers.relay import Relay
from coqui_stt_training.training.trackers.tensorboard import TensorBoard

Tracker = History | LearningCurves | TensorBoard | Relay

_SECONDS_BETWEEN_PREVIEWS = 120


class Trackers:
    """Passes everything on. A tracker that fails gets one warning and is then left out."""

    def __init__(self) -> None:
        self._working: dict[str, Tracker] = {}
        self._failed: set[str] = set()
        self._previewed_at = -math.inf

    def open(self, config: SttConfig, state: RunState, stack: ExitStack) -> None:
        """The lineage is the run's id in each, so a resumed run continues its curves."""
        # Matplotlib would otherwise remark on its font cache, and on a home that is read-only.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        folder, flags = Path(config.save_checkpoint_dir), dataclasses.asdict(config)
        # A run that continues one of Coqui STT's has no lineage.
        run_id = state.lineage or hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
        makers: dict[str, Callable[[], Tracker]] = {
            HISTORY: partial(History, folder, state.lineage, state.step),
            CURVES: partial(LearningCurves, folder, state.lineage),
            "tensorboard": partial(TensorBoard, config.summary_dir, state.step),
        }
        for name in dict.fromkeys([HISTORY, CURVES, *config.trackers]):
            with self._guard(name):
                tracker = makers[name]() if name in makers else Relay(name, folder, run_id, flags)
                self._working[name] = tracker
                stack.callback(self._guard(name)(tracker.close))

    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        """`role` is train, dev or metrics."""
        for name, tracker in list(self._working.items()):
            with self._guard(name):
                tracker.scalars(role, step, values)

    def previews(self, step: int, make: Callable[[], list[Preview]]) -> None:
        """They are made only now and then, and only if a tracker shows them."""
        viewers = {n: t for n, t in self._working.items() if isinstance(t, TensorBoard | Relay)}
        if viewers and time.monotonic() - self._previewed_at >= _SECONDS_BETWEEN_PREVIEWS:
            previews = make()
            for name, tracker in viewers.items():
                with self._guard(name):
                    tracker.previews(step, previews)
            self._previewed_at = time.monotonic()

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._working.pop(name, None)
            if name not in self._failed:
                self._failed.add(name)
                log.warn(f"Going on without {name}: {getattr(error, 'message', error)}")
