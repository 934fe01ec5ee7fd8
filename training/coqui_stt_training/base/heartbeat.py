"""Says what a command is doing whenever it has printed nothing for a few seconds."""

import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from coqui_stt_training.base import log

# Native code may hold Python up for a moment more, and 5 s is the most that may pass.
_SECONDS_OF_SILENCE = 3.5
_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2

_activities: list[Callable[[], str | None]] = []


@contextmanager
def activity(description: str | Callable[[], str | None]) -> Iterator[None]:
    """Names the work of the block. A function that shows the work itself returns None."""
    describe = description if callable(description) else lambda: description
    _activities.append(describe)
    try:
        yield
    finally:
        _activities.remove(describe)


@contextmanager
def heartbeat() -> Iterator[None]:
    """The lines join the log on standard output. Without one there, they go to standard error."""
    log.is_on_standard_output = False
    with ExitStack() as stack:
        with suppress(OSError):
            # A copy, since standard error itself is held back while TensorFlow loads.
            descriptor, done = os.dup(_STANDARD_ERROR), threading.Event()
            stack.callback(os.close, descriptor)
            thread = threading.Thread(target=_beat, args=(descriptor, done), name="heartbeat")
            log.note_output()
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)
        yield


def _beat(errors: int, done: threading.Event) -> None:
    started = time.monotonic()
    while not done.wait(_SECONDS_OF_SILENCE - log.seconds_of_silence()):
        if log.seconds_of_silence() < _SECONDS_OF_SILENCE:
            continue
        log.note_output()
        with suppress(OSError):
            elapsed = timedelta(seconds=int(time.monotonic() - started))
            what = next((describe() for describe in _activities[-1:]), "")
            descriptor = _STANDARD_OUTPUT if log.is_on_standard_output else errors
            # A pipe that nobody reads must not hold up the exit.
            is_writable = select.select([], [descriptor], [], 0)[1]
            if what is not None and is_writable and log.enabled(log.INFO):
                line = f"I Still working after {elapsed}{what and ': '}{what}\n"
                os.write(descriptor, line.encode(errors="backslashreplace"))
