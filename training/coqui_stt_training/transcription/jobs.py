"""From --src to pairs of a recording and its output."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError, FlagError
from coqui_stt_training.base.log import counted
from coqui_stt_training.config.recording_flags import TranscribeConfig
from coqui_stt_training.data.formats.suffixes import AUDIO_SUFFIXES
from coqui_stt_training.inference.output_paths import check_outputs
from coqui_stt_training.text.lines import read_json, system_path
from coqui_stt_training.transcription.formats import FORMATS

_UNUSABLE = re.compile("[\x00-\x1f\ud800-\udfff]")


class Job(NamedTuple):
    source: Path
    output: Path


def output_format(config: TranscribeConfig) -> str:
    suffix = Path(config.dst).suffix.lower()[1:]
    follows_dst = suffix in FORMATS and not config.is_set("output_format")
    return suffix if follows_dst else config.output_format


def plan_jobs(config: TranscribeConfig) -> list[Job]:
    """In a folder or a catalog, a file whose output exists is done unless --force is given."""
    source, suffix = Path(config.src), f".{output_format(config)}"
    if not source.exists():
        raise DataError(f"--src {source}: no such file or folder. Check the path.")
    is_catalog = source.suffix.lower() == ".catalog" and not source.is_dir()
    if config.recursive and not source.is_dir():
        log.warn("--recursive has no effect: --src is not a folder.")
    if config.dst and config.output_dir:
        raise FlagError("--dst and --output_dir exclude each other. Drop one of them.")
    if not is_catalog and not source.is_dir():
        beside = Path(config.output_dir or source.parent, source.stem + suffix)
        job = Job(source, Path(config.dst or beside))
        check_outputs([job.output], [source], config)
        return [job]
    if is_catalog and (config.dst or config.output_dir):
        raise FlagError("A catalog names its own outputs. Remove --dst and --output_dir.")
    if config.dst:
        raise FlagError("--dst is for a single file. For a folder, give --output_dir or neither.")
    jobs = _from_catalog(source, suffix) if is_catalog else _from_folder(source, suffix, config)
    waiting = [job for job in jobs if config.force or not job.output.is_file()]
    check_outputs((j.output for j in waiting), [source, *(j.source for j in jobs)], config)
    if done := len(jobs) - len(waiting):
        log.warn(f"Skipping {counted(done, 'file')} whose output exists; --force true replaces it.")
    return waiting


def _from_folder(folder: Path, suffix: str, config: TranscribeConfig) -> list[Job]:
    jobs: dict[str, Job] = {}
    # Of a.wav and a.mp3, the first gets a.tlog, as in Coqui STT, and the second a.mp3.tlog.
    found = _audio_files(folder, config.recursive)
    for path in sorted(found, key=lambda path: (path.suffix.lower() != ".wav", path)):
        moved = Path(config.output_dir or folder, path.relative_to(folder))
        output = moved.with_suffix(suffix)
        while str(output).casefold() in jobs:
            moved = output = moved.with_name(moved.name + suffix)
        jobs[str(output).casefold()] = Job(path, output)
    if not jobs:
        hint = "" if config.recursive else ", or add --recursive true"
        raise DataError(f"{folder} holds no audio file. Check --src{hint}.")
    return sorted(jobs.values())


def _audio_files(folder: Path, recursive: bool) -> Iterator[Path]:
    def warn(error: OSError) -> None:
        log.warn(f"Skipping {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=warn):
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in AUDIO_SUFFIXES:
                yield path


def _from_catalog(catalog: Path, suffix: str) -> list[Job]:
    entries = read_json(catalog)
    example = '{"audio": "a.wav", "tlog": "a.tlog"}'
    if not isinstance(entries, list) or not entries:
        raise DataError(f"{catalog} lists no files. Write a JSON array such as [{example}].")
    jobs = []
    for number, entry in enumerate(entries, 1):
        paths = []
        for key in ("audio", "tlog"):
            name = entry.get(key) if isinstance(entry, dict) else None
            if not isinstance(name, str) or not Path(name.strip()).name or _UNUSABLE.search(name):
                raise DataError(
                    f'{catalog}: entry {number} has no "{key}" path. Write it as {example}.'
                )
            paths.append(catalog.parent / system_path(name.strip().replace("\\", "/")))
        jobs.append(Job(paths[0], paths[1] if suffix == ".tlog" else paths[1].with_suffix(suffix)))
    return jobs
