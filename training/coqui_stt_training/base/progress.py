"""Progress: a bar that redraws on a terminal, and a plain line now and then in a pipe."""

import sys
import threading
import time
from datetime import timedelta

import progressbar

from coqui_stt_training.base import log
from coqui_stt_training.base.heartbeat import activity

_SECONDS_BETWEEN_PLAIN_LINES = 30.0


class Progress:
    """Shows `LABEL | Elapsed Time: H:MM:SS | STATUS`, and the time left if `total` is known."""

    def __init__(self, label: str, total: int | None = None, *, show: bool = True) -> None:
        self._label = label
        self._total = total
        self._show = show and log.enabled(log.INFO)
        self._status = ""
        self._started = self._printed = time.monotonic()
        self._activity = activity(self._redraw)
        self._drawing = threading.Lock()
        self._bar: progressbar.ProgressBar | None = None
        if self._show and sys.stdout.isatty():
            widgets = [progressbar.FormatLabel("{variables.line}", new_style=True)]
            if total:
                widgets += [" ", progressbar.Bar(), " ", progressbar.ETA()]  # type: ignore[list-item]
            self._bar = progressbar.ProgressBar(
                max_value=total or progressbar.UnknownLength,
                widgets=widgets,
                variables={"line": self._line()},
                fd=sys.stdout,
                max_error=False,
            ).start()

    def update(self, done: int, status: str = "") -> None:
        self._status = status or (f"{done} of {self._total}" if self._total else str(done))
        if self._bar is not None:
            with self._drawing:
                self._bar.variables["line"] = self._line()
                self._bar.update(done)
        elif self._show and time.monotonic() - self._printed >= _SECONDS_BETWEEN_PLAIN_LINES:
            self._printed = time.monotonic()
            log.plain(self._line())

    def __enter__(self) -> "Progress":
        self._activity.__enter__()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._activity.__exit__(None, None, None)
        with self._drawing:
            bar, self._bar = self._bar, None
        if bar is not None:
            bar.variables["line"] = self._line()
            bar.finish(dirty=error_type is not None)
        elif self._show and error_type is None:
            log.plain(self._line())

    def _redraw(self) -> str | None:
        """For the heartbeat, whose own line would break a bar."""
        with self._drawing:
            if self._bar is None:
                return self._line().removesuffix(" | ")
            self._bar.variables["line"] = self._line()
            self._bar.update(force=True)
            return None

    def _line(self) -> str:
        elapsed = timedelta(seconds=int(time.monotonic() - self._started))
        return f"{self._label} | Elapsed Time: {elapsed} | {self._status}"
