"""Writes a model as a folder that transformers loads with AutoModelForCTC."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coqui_stt_training.base.errors import SttError
from coqui_stt_training.base.files import write_atomically
from coqui_stt_training.models.spec import ModelSpec

_SEPARATORS = "|▁¦"
# The tokenizer needs an unknown token. This bias keeps the model from ever writing it.
_NEVER = -1e4


def write_folder(folder: Path, spec: ModelSpec, read: Callable[[str], NDArray[Any]]) -> None:
    import safetensors.numpy

    labels, layout = spec.alphabet.labels, spec.huggingface
    assert layout is not None
    if spec.alphabet.bytes_mode:
        raise SttError("transformers has no tokenizer for bytes output mode. Use --export_onnx.")
    separator = next(mark for mark in _SEPARATORS if mark not in labels)
    tokens = [*(separator if label == " " else label for label in labels), "<pad>", "<unk>"]
    model, audio = layout.their_settings(spec)
    model |= {"vocab_size": len(tokens), "pad_token_id": len(labels)}
    files: dict[str, Any] = {
        "vocab.json": {token: column for column, token in enumerate(tokens)},
        "tokenizer_config.json": {
            "tokenizer_class": "Wav2Vec2CTCTokenizer",
            "word_delimiter_token": separator,
            "bos_token": None,
            "eos_token": None,
        },
        "preprocessor_config.json": audio,
        "config.json": model | {"bos_token_id": None, "eos_token_id": None},
    }
    tensors = {}
    for name in spec.weight_shapes():
        values, is_head = read(name), name.startswith("output/")
        if is_head:
            unknown = np.full_like(values[..., :1], _NEVER if values.ndim == 1 else 0)
            values = np.concatenate([values, unknown], axis=-1)
        for key, part in layout.their_tensors(name, values).items():
            tensors[key if is_head else layout.body + key] = np.ascontiguousarray(part)
    content = safetensors.numpy.save(tensors, metadata={"format": "pt"})
    write_atomically(folder / "model.safetensors", content)
    for name, settings in files.items():
        write_atomically(folder / name, json.dumps(settings, indent=2, ensure_ascii=False))
