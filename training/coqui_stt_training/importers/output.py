"""The output folder: one writer at a time, and no manifest replaced that it did not write."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from coqui_stt_training.base.errors import DataError, SttError
from coqui_stt_training.base.files import csv_bytes, write_atomically

COLUMNS = ("wav_filename", "wav_filesize", "transcript", "speaker")

_RECORD = ".written.json"
_FORMAT_VERSION = 1


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = folder / ".import.lock"
            lock.open("ab").close()
        except OSError as error:
            raise SttError(
                f"Cannot write to {folder} ({error.strerror}). Give --output_dir a folder that "
                "you can write to."
            ) from None
        # Some file systems have no locks.
        with suppress(NotImplementedError):
            try:
                stack.enter_context(filelock.FileLock(lock, timeout=0))
            except filelock.Timeout:
                raise SttError(
                    f"Another command is writing to {folder}. Wait for it, or give another "
                    "--output_dir."
                ) from None
        yield


class ManifestWriter:
    """Remembers a digest of what it wrote, and from which `sources`, to know its own files."""

    def __init__(
        self, folder: Path, sources: Iterable[Path], names: Iterable[str], force: bool
    ) -> None:
        """Unless `force`, refuses at once if one of `names` is a file that is not its own."""
        self._folder = folder
        # Relative to the output folder, so that the two can be moved together.
        paths = (os.path.relpath(source.resolve(), folder.resolve()) for source in sources)
        self._origin = "\n".join(sorted(paths))
        self._origins: dict[str, str] = {}
        self._digests: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads((folder / _RECORD).read_bytes())
            if record["format_version"] == _FORMAT_VERSION:
                self._origins, self._digests = dict(record["origins"]), dict(record["digests"])
        for name in () if force else names:
            path = folder / name
            if path.exists() and (self.had_another_origin(name) or not self._known_digest(name)):
                raise DataError(
                    f"{path} exists, and was edited or made from other data. Give another "
                    "--output_dir, or --force to replace it."
                )

    def had_another_origin(self, name: str) -> bool:
        return self._origins.get(name, self._origin) != self._origin

    def write(self, name: str, rows: Iterable[Sequence[object]]) -> None:
        content = csv_bytes(rows)
        # The record comes first and knows both versions, so a stop between the two is harmless.
        self._digests[name] = [*self._known_digest(name), hashlib.sha256(content).hexdigest()]
        self._origins[name] = self._origin
        record = {"origins": self._origins, "digests": self._digests}
        text = json.dumps({"format_version": _FORMAT_VERSION, **record}, indent=1)
        write_atomically(self._folder / _RECORD, text)
        write_atomically(self._folder / name, content)

    def _known_digest(self, name: str) -> list[str]:
        """The file's digest if it is as it was written, or else nothing."""
        if not (path := self._folder / name).is_file():
            return []
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return [digest] if digest in self._digests.get(name, []) else []
