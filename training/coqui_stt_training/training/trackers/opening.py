"""The trackers that a run's flags ask for."""

import dataclasses
import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.training.state import RunState
from coqui_stt_training.training.trackers import curves, history
from coqui_stt_training.training.trackers.base import Tracker, Trackers
from coqui_stt_training.training.trackers.relay import Relay
from coqui_stt_training.training.trackers.tensorboard import TensorBoard


def open_trackers(config: SttConfig, state: RunState) -> Trackers:
    """The lineage is the run's id in each, so a resumed run continues its curves."""
    folder, flags = Path(config.save_checkpoint_dir), dataclasses.asdict(config)
    makers: dict[str, Callable[[], Tracker]] = {
        history.FILE_NAME: partial(history.History, folder, state.lineage, state.step),
        curves.FILE_NAME: partial(curves.LearningCurves, folder, state.lineage),
    }
    for name in config.trackers:
        if name == "tensorboard":
            makers[name] = partial(TensorBoard, config.summary_dir, state.step)
        else:
            makers[name] = partial(Relay, name, folder, state.lineage or _id_of(folder), flags)
    return Trackers(makers)


def _id_of(folder: Path) -> str:
    """For a run that continues one of Coqui STT's, which has no lineage."""
    return hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
