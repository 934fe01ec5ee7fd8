"""The two files that tell a scheduler or a person what the audit did to a run."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from pathlib import Path

from coqui_stt_training.auditing.findings import Finding, Group, Kind
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import AuditRefused
from coqui_stt_training.base.files import atomic_writer, write_atomically

PAUSE_FLAG = "train_paused.flag"
SKIPPED_LIST = "skipped_samples.jsonl"
FORMAT_VERSION = 1

_EXAMPLES_IN_FLAG = 5


class PauseFlag:
    """`train_paused.flag` in the save folder. Without a folder it does nothing."""

    def __init__(self, folder: str, data: dict[str, list[str]]) -> None:
        self._path = Path(folder, PAUSE_FLAG) if folder else None
        self._data = data

    def write(self, reason: str, errors: Sequence[Group]) -> None:
        if self._path is None:
            return
        content = {
            "format_version": FORMAT_VERSION,
            "reason": reason,
            "exit_code": AuditRefused.exit_code,
            "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "data": self._data,
            "errors": [
                {
                    "kind": group.kind.name,
                    "count": group.count,
                    "examples": [str(finding) for finding in group.findings[:_EXAMPLES_IN_FLAG]],
                }
                for group in errors
            ],
        }
        try:
            write_atomically(self._path, json.dumps(content, indent=2) + "\n")
        except OSError as error:
            log.warn(f"Could not write {self._path}: {error.strerror}.")

    def clear(self) -> None:
        if self._path and self._path.is_file():
            self._path.unlink(missing_ok=True)
            log.info(f"Removed {self._path}.")


class SkippedList:
    """One JSON object for each reason why a row was left out of this run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def start(self, groups: Sequence[Group]) -> None:
        """Replace the list of an earlier run."""
        if not groups:
            if self.path.is_file():
                self.path.unlink(missing_ok=True)
            return
        with atomic_writer(self.path) as file:
            for group in groups:
                file.writelines(_entries(group.kind, group.findings))

    def append(self, kind: Kind, finding: Finding) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.writelines(_entries(kind, [finding]))


def json_bytes(value: object) -> bytes:
    # A name that is not UTF-8 holds lone surrogates, and their escapes are valid JSON.
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _entries(kind: Kind, findings: Iterable[Finding]) -> Iterable[bytes]:
    for finding in findings:
        entry = {
            "format_version": FORMAT_VERSION,
            "manifest": finding.manifest,
            "line": finding.line,
            "audio": finding.sample.id if finding.sample else None,
            "kind": kind.name,
            "detail": finding.detail,
        }
        yield json_bytes(entry) + b"\n"
