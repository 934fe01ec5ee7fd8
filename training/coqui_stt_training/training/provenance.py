"""runs.jsonl: a line for each start, with all that it takes to repeat the run."""

import dataclasses
import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

import tensorflow as tf

from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.training.state import RunState

FORMAT_VERSION = 1

_PACKAGES = ("coqui-stt-training", "numpy", "soundfile", "soxr", "av")


def record_start(
    config: SttConfig, state: RunState, devices: Sequence[str], data: Mapping[str, object]
) -> None:
    versions = {"python": platform.python_version(), "platform": platform.platform()}
    versions["tensorflow"] = tf.__version__  # Its distribution may be tensorflow-cpu.
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    record = {
        "format_version": FORMAT_VERSION,
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "run": state.lineage,
        "step": state.step,
        "versions": versions,
        "devices": devices,
        "cores": usable_cores(),
        "data": data,
        "flags_given": config.given(),
        "flags": dataclasses.asdict(config),
    }
    with Path(config.save_checkpoint_dir, "runs.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps(record, default=str), file=file)
