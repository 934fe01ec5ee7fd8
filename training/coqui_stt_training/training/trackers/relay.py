"""Feeds an online tracker that runs in a process of its own, where it cannot hold up training.

Records go to a spool file, so writing never waits and none is lost. The child follows that file
until its standard input closes, which also happens if this process is killed.
"""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from coqui_stt_training.training.previews import Preview

SECONDS_TO_FINISH = 20.0


class Relay:
    def __init__(self, service: str, folder: Path, run_id: str, flags: Mapping[str, Any]) -> None:
        if importlib.util.find_spec(service) is None:
            raise RuntimeError(f"it is not installed. Run: pip install {service}")
        self._log = folder / f"{service}.log"
        self._spool = Path(tempfile.mkdtemp(prefix=f"coqui-stt-{service}-"))
        self._records = (self._spool / "records.jsonl").open("w")
        self._send(run_id=run_id, name=folder.resolve().name, folder=str(folder), flags=flags)
        with self._log.open("wb") as output:
            self._child = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.services", service, self._spool],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        self._check()
        self._send(step=step, scalars={f"{role}/{name}": value for name, value in values.items()})

    def previews(self, step: int, previews: Sequence[Preview]) -> None:
        for number, preview in enumerate(previews):
            stem = self._spool / f"{step:08d}-{number}"
            stem.with_suffix(".wav").write_bytes(preview.wav)
            stem.with_suffix(".png").write_bytes(preview.png)
            self._send(step=step, number=number, stem=str(stem), caption=preview.caption)

    def close(self) -> None:
        try:
            self._records.close()
            self._child.communicate(timeout=SECONDS_TO_FINISH)
            self._check()
        except subprocess.TimeoutExpired:
            raise RuntimeError(
                f"it did not finish within {SECONDS_TO_FINISH:g} s. See {self._log}."
            ) from None
        finally:
            # The group holds whatever the library itself started.
            with suppress(OSError, AttributeError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.kill()
            self._child.wait()
            shutil.rmtree(self._spool, ignore_errors=True)

    def _send(self, **record: Any) -> None:
        print(json.dumps(record, default=str), file=self._records, flush=True)

    def _check(self) -> None:
        if self._child.poll():
            reason = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"{reason[:300]} (see {self._log})")
