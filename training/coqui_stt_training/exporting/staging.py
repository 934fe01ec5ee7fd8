"""Moves checked files into the export folder, and clears away an earlier export."""

import json
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coqui_stt_training.auditing.output_checks import is_same_file
from coqui_stt_training.base import log
from coqui_stt_training.base.files import atomic_writer, sync
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.exporting.card import card_fields, is_card
from coqui_stt_training.exporting.plan import BESIDE_A_SAVED_MODEL, INFO, SAVED_MODEL, Plan

_INFO_FORMAT_VERSION = 1
_MODEL_SUFFIXES = (".tflite", ".pb", ".pbmm", ".onnx")


@contextmanager
def staging_folder(plan: Plan) -> Iterator[Path]:
    """Inside the export folder, so that a move cannot cross file systems."""
    was_there = plan.folder.exists()
    stage = plan.folder / f".{secrets.token_hex(6)}.partial"
    stage.mkdir(parents=True)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if not was_there:
            with suppress(OSError):
                plan.folder.rmdir()


def write_archive(stage: Path, archive: Path, plan: Plan, config: SttConfig) -> None:
    info = {
        "format_version": _INFO_FORMAT_VERSION,
        "name": config.export_model_name,
        **card_fields(config, next(iter(plan.models)).runtime),
        "models": list(plan.models.values()),
        "scorer": plan.scorer_copy or None,
    }
    with atomic_writer(archive) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        for path in sorted(stage.rglob("*")):
            zipped.write(path, path.relative_to(stage))
        zipped.writestr(INFO, json.dumps(info, indent=2))


def put_in_place(stage: Path, plan: Plan, config: SttConfig) -> None:
    earlier = _earlier_export(plan.folder, config) if config.remove_export else []
    for path in sorted(stage.iterdir()):
        target = plan.folder / path.name
        if _is_an_input(target, config):
            continue
        sync(path)
        if path.is_dir() and target.exists():
            target.replace(stage / f".old-{path.name}")
        path.replace(target)
    for path in earlier:
        if path.name not in plan.names and not _is_an_input(path, config):
            path.replace(stage / f".old-{secrets.token_hex(6)}")  # It goes with the stage.
            log.info(f"Removed {path}, of an earlier export.")
    sync(plan.folder)


def _earlier_export(folder: Path, config: SttConfig) -> list[Path]:
    """Only what an export under this name writes. All else in the folder is the user's."""
    names = {config.export_file_name + suffix for suffix in _MODEL_SUFFIXES}
    is_for_checkpoints = (folder / "flags.txt").exists()
    if (folder / SAVED_MODEL).exists() and not is_for_checkpoints:
        names |= {SAVED_MODEL, *BESIDE_A_SAVED_MODEL}
    paths = [folder / name for name in sorted(names) if (folder / name).exists()]
    models = [path for path in paths if path.name == "variables" or not path.is_dir()]
    return models + list(filter(is_card, folder.glob("*.md")))


def _is_an_input(path: Path, config: SttConfig) -> bool:
    inputs = filter(None, (config.scorer_path, config.alphabet_config_path))
    return any(is_same_file(path, given) for given in inputs)
