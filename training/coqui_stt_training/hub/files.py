"""Finds a pretrained model's folder, and reads the files in it."""

import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import CheckpointError, DataError
from coqui_stt_training.hub.torch_file import TorchFile
from coqui_stt_training.models.huggingface import StoredTensor
from coqui_stt_training.text.lines import read_json

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def find_folder(name: str, revision: str = "") -> Path:
    """A local folder as it is, or else the hub's repository of that name, without its weights."""
    if Path(name).is_dir():
        return Path(name)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise CheckpointError(
            f"--pretrained_model {name} is not a folder. Give one that holds config.json, or a "
            "name such as facebook/wav2vec2-base-960h."
        )
    return _download(name, revision, "*.json")


def read_tensors(paths: Iterable[Path]) -> dict[str, StoredTensor]:
    """A later file's replace an earlier one's."""
    return {key: tensor for path in paths for key, tensor in _open(path).items()}


def weight_files(name: str, folder: Path, language: str = "") -> list[Path]:
    """With a `language`, MMS's adapter and head for it come last."""
    if not language:
        return _model_files(name, folder)
    for suffix in ("safetensors", "bin") if re.fullmatch(r"[\w-]+", language) else ():
        path = folder / f"adapter.{language}.{suffix}"
        if not Path(name).is_dir() and not path.exists():
            _download(name, folder.name, path.name)
        if path.exists():
            return [*_model_files(name, folder), path]
    raise CheckpointError(
        f"{name} has no adapter for {language!r}. Give --pretrained_language one of the codes in "
        "its vocab.json, or drop that flag."
    )


def _model_files(name: str, folder: Path) -> list[Path]:
    for weights in _WEIGHT_FILES:
        index = folder / f"{weights}.index.json"
        shards = (
            read_settings(index).get("weight_map", {}).values() if index.exists() else [weights]
        )
        paths = [folder / Path(str(shard)).name for shard in dict.fromkeys(shards)]
        if not Path(name).is_dir() and not all(path.exists() for path in paths):
            _download(name, folder.name, "README.md", *(path.name for path in paths))
            if paths[0].exists():
                log.notice(f"Fetched {name}. Its licence is {_licence(folder)}.")
        if index.exists() or paths[0].exists():
            return paths
    raise CheckpointError(f"{name} has no {' or '.join(_WEIGHT_FILES)}. Choose another model.")


def _licence(folder: Path) -> str:
    card = folder / "README.md"
    text = card.read_text("utf-8", "replace") if card.exists() else ""
    stated = re.search(r"^license: *[\"']?([\w.+-]+)", text, re.MULTILINE)
    return stated[1] if stated else "not stated in its model card: check before you use it"


def read_settings(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except DataError as error:
        raise CheckpointError(str(error)) from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} is not a JSON object. Copy the model's folder again.")
    return content


def read_audio_settings(folder: Path) -> dict[str, Any]:
    """The feature extractor's. transformers 5 keeps them within the processor's."""
    nested, own = (folder / f"{name}_config.json" for name in ("processor", "preprocessor"))
    settings = read_settings(nested).get("feature_extractor") if nested.exists() else None
    if isinstance(settings, dict):
        return settings
    return read_settings(own) if own.exists() else {}


def _download(name: str, revision: str, *patterns: str) -> Path:
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    huggingface_hub.logging.set_verbosity_error()
    if patterns == ("*.json",) or not log.enabled(log.INFO):
        disable_progress_bars()
    else:
        enable_progress_bars()
    try:
        fetch = huggingface_hub.snapshot_download
        return Path(fetch(name, revision=revision or None, allow_patterns=list(patterns)))
    except Exception as error:  # Its HTTP library's errors come through, and that has changed.
        raise CheckpointError(
            f"--pretrained_model {name} is not a folder, and could not be downloaded "
            f"({type(error).__name__}). Check the name, the network and any HF_TOKEN."
        ) from error


def _open(path: Path) -> dict[str, StoredTensor]:
    import safetensors

    try:
        if path.suffix == ".bin":
            views = TorchFile(path).tensors()
            return {key: StoredTensor(view.shape, view.read) for key, view in views.items()}
        safetensors.safe_open(path, "np")  # It checks the header against the file.
        return _mapped_tensors(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise CheckpointError(
            f"{path} is missing, cut short or a Git LFS pointer ({error}). Download it again."
        ) from error


def _mapped_tensors(path: Path) -> dict[str, StoredTensor]:
    """The library would copy each, which makes a short evaluation a fifth slower."""
    import ml_dtypes

    types = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    tensors = {}
    for key, entry in header.items():
        if entry["dtype"] in types:
            shape, offset = tuple(entry["shape"]), start + entry["data_offsets"][0]
            read = partial(np.memmap, path, types[entry["dtype"]], "r", offset, shape)
            tensors[key] = StoredTensor(shape, read)
    return tensors
