"""Tells the kinds of model file apart, by their content."""

from functools import partial
from pathlib import Path

import numpy as np

from stt import errors
from stt.acoustic.base import METADATA_KEY, AcousticModel, Description, Floats, UnsuitableModel
from stt.acoustic.streaming import StreamingModel
from stt.acoustic.whole_clip import INPUT, OUTPUT, WholeClipModel
from stt.errors import ClientError, require
from stt.tflite.reader import read_metadata
from stt.tflite.runner import Runner

_EXPORT_AGAIN = "Give a .tflite or .onnx file made by `python -m coqui_stt_training.export`"
# An ONNX file starts with the tag of its version field.
_ONNX_START = b"\x08"
_FATAL_ONLY = 4


def open_acoustic_model(path: Path, threads: int = 1) -> AcousticModel:
    try:
        content = path.read_bytes()
    except OSError as error:
        message = f"Cannot read the model {path}: {error.strerror}. {_EXPORT_AGAIN}."
        raise ClientError(message, errors.UNREADABLE_MODEL) from error
    if content[4:8] == b"TFL3":
        opener = _open_tflite
    elif content.startswith(_ONNX_START):
        opener = partial(_open_onnx, path)
    else:
        message = f"{path} is not a model that the client runs. {_EXPORT_AGAIN}."
        raise ClientError(message, errors.UNREADABLE_MODEL)
    try:
        return opener(content, threads)
    except UnsuitableModel as error:
        raise ClientError(f"{path} {error}.", errors.MODEL_INCOMPATIBLE) from error
    except (ClientError, MemoryError):
        raise
    except Exception as error:  # The runtimes' errors have no closer base in common.
        reason = " ".join(str(error).split())[:200]
        message = f"{path} is damaged or cut short ({reason}). Copy or export it again."
        raise ClientError(message, errors.FAIL_INTERPRETER) from error


def _open_tflite(content: bytes, threads: int) -> AcousticModel:
    plain = Runner(content, threads, xnnpack=False)
    if "input_node" in plain.shapes:
        return StreamingModel(content, plain, threads)
    stored = read_metadata(content, METADATA_KEY)
    if stored is None:
        raise UnsuitableModel(f"is not a Coqui STT model. {_EXPORT_AGAIN}")
    runner = Runner(content, threads)
    description = Description.from_json(stored)
    return WholeClipModel(description, lambda audio: runner({INPUT: audio}, [OUTPUT])[0])


def _open_onnx(path: Path, content: bytes, threads: int) -> AcousticModel:
    runtime = require("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    # By its path, the runtime finds weights that lie in a second file.
    model = str(path) if b".onnx.data" in content else content
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    stored = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if stored is None:
        raise UnsuitableModel(f"is not a Coqui STT model. {_EXPORT_AGAIN}")

    def run(audio: Floats) -> Floats:
        return np.asarray(session.run([OUTPUT], {INPUT: audio})[0])

    return WholeClipModel(Description.from_json(stored), run)
