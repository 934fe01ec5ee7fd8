"""calibration.json: the weights of the word confidences, for one model of a checkpoint folder."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from coqui_stt_training.base import log
from coqui_stt_training.base.files import write_atomically

if TYPE_CHECKING:
    from coqui_stt_training.models.model import Model

FILE_NAME = "calibration.json"
FORMAT_VERSION = 1


def write_calibration(folder: Path, model: "Model", weights: Sequence[float]) -> None:
    record = {"format_version": FORMAT_VERSION, "model": _checksum(model), "weights": weights}
    write_atomically(folder / FILE_NAME, json.dumps(record))


def read_calibration(folder: Path, model: "Model") -> tuple[float, ...]:
    """Empty unless the folder has one for exactly this model."""
    if not (path := folder / FILE_NAME).exists():
        return ()
    try:
        record = json.loads(path.read_bytes())
        weights = tuple(map(float, record["weights"]))
        if record["format_version"] <= FORMAT_VERSION and all(abs(w) < 1e30 for w in weights):
            return weights if record["model"] == _checksum(model) else ()
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    log.warn(f"{path} is damaged or from a later release, so confidences are not calibrated.")
    return ()


def _checksum(model: "Model") -> int:
    name, *_ = model.spec.weights_of(model.spec.layers()[-1:])
    return zlib.crc32(model.variable(name).numpy().tobytes())
