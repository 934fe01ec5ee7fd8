"""metrics.jsonl in the save folder: the numbers of every step and validation."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coqui_stt_training.training.trackers.base import Tracker

FORMAT_VERSION = 1
FILE_NAME = "metrics.jsonl"


class History(Tracker):
    def __init__(self, folder: Path, lineage: str, step: int) -> None:
        """Rows of this lineage beyond `step` were lost with a killed run, and will come again."""
        self._lineage = lineage
        self._file = (folder / FILE_NAME).open("a+b")
        self._file.seek(0)
        end = position = 0
        for line in self._file:
            position += len(line)
            row = parse_row(line)
            if row and (row.get("run") != lineage or row["step"] <= step):
                end = position
        self._file.truncate(end)

    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        row = {"format_version": FORMAT_VERSION, "run": self._lineage, "role": role, "step": step}
        row |= {name: value if math.isfinite(value) else None for name, value in values.items()}
        self._file.write(json.dumps(row | {"time": round(time.time(), 3)}).encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def parse_row(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
        return row if line.endswith(b"\n") and isinstance(row["step"], int) else None
    except (ValueError, TypeError, KeyError):
        return None
