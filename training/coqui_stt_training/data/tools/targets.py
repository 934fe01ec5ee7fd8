"""Writing a set as a CSV with its folder, a tar, or WebDataset shards. All appear whole or not."""

import io
import itertools
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coqui_stt_training.base.files import atomic_writer, csv_bytes, partial_beside
from coqui_stt_training.data.sample import Sample
from coqui_stt_training.data.sources.names import TAR_SUFFIXES
from coqui_stt_training.data.sources.tar import TABLE_NAME

Encoded = tuple[Sample, bytes]

TAR_FOLDER = "samples"

_COMPRESSIONS = {".gz": "gz", ".tgz": "gz", ".bz2": "bz2", ".xz": "xz"}


@dataclass(frozen=True)
class Contents:
    audio_type: str
    labelled: bool
    has_speakers: bool

    def file_name(self, number: int, extension: str = "") -> str:
        return f"sample{number:08d}.{extension or self.audio_type}"

    def row(self, path: str, size: object, transcript: str, speaker: str | None) -> list[object]:
        return [path, size, *[transcript] * self.labelled, *[speaker] * self.has_speakers]

    def table(self, rows: Iterable[Sequence[object]]) -> bytes:
        header = self.row("wav_filename", "wav_filesize", "transcript", "speaker")
        return csv_bytes([header, *rows])


def write_csv(target: Path, clips: Iterable[Encoded], contents: Contents, absolute: bool) -> None:
    folder, rows = target.with_suffix(""), []
    shown = folder.absolute().as_posix() if absolute else folder.name
    with atomic_writer(target) as table, partial_beside(target, shown=folder) as stage:
        stage.mkdir()
        for number, (sample, audio) in enumerate(clips):
            name = contents.file_name(number)
            (stage / name).write_bytes(audio)
            path = f"{shown}/{name}"
            rows.append(contents.row(path, len(audio), sample.transcript, sample.speaker))
        table.write(contents.table(rows))
        table.flush()  # A full disk must show before the folder is there to block a second try.
        stage.rename(folder)


def write_tar(
    target: Path, clips: Iterable[Encoded], contents: Contents, included: Sequence[str]
) -> None:
    rows = []
    with _archive(target) as archive:
        for number, (sample, audio) in enumerate(clips):
            path = f"{TAR_FOLDER}/{contents.file_name(number)}"
            _add(archive, path, audio)
            rows.append(contents.row(path, len(audio), sample.transcript, sample.speaker))
        _add(archive, TABLE_NAME, contents.table(rows))
        for included_path in map(Path, included):
            archive.add(included_path, included_path.name)


def write_webdataset(target: Path, clips: Iterable[Encoded], contents: Contents) -> None:
    _write_shard(target, enumerate(clips), contents)


def write_shards(target: Path, clips: Iterable[Encoded], contents: Contents, size: int) -> Path:
    """Returns the name that stands for them all."""
    count = 0
    with partial_beside(target, shown=target) as stage:
        for _, part in itertools.groupby(enumerate(clips), lambda pair: pair[0] // size):
            _write_shard(stage / shard_name(target, f"{count:06d}"), part, contents)
            count += 1
        for shard in sorted(stage.iterdir()):
            shard.rename(target.with_name(shard.name))
    return target.with_name(shard_name(target, f"{{000000..{count - 1:06d}}}"))


def shard_name(target: Path, number: str) -> str:
    cut = -len(next(suffix for suffix in TAR_SUFFIXES if target.name.lower().endswith(suffix)))
    return f"{target.name[:cut]}-{number}{target.name[cut:]}"


def _write_shard(path: Path, clips: Iterable[tuple[int, Encoded]], contents: Contents) -> None:
    with _archive(path) as archive:
        for number, (sample, audio) in clips:
            _add(archive, contents.file_name(number), audio)
            if contents.labelled:
                _add(archive, contents.file_name(number, "txt"), sample.transcript.encode())


@contextmanager
def _archive(path: Path) -> Iterator[tarfile.TarFile]:
    mode: Any = f"w:{_COMPRESSIONS.get(path.suffix.lower(), '')}"
    with atomic_writer(path) as file, tarfile.open(path, mode, file, dereference=True) as archive:
        yield archive


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))
