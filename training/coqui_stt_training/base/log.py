"""Coqui STT's log lines: on standard output, each behind `D `, `I `, `W ` or `E `."""

import sys
import time
from typing import TextIO

DEBUG, INFO, WARNING, ERROR = range(4)

_level = INFO
_printed_at = time.monotonic()


def set_level(level: int) -> None:
    global _level
    _level = level


def enabled(level: int) -> bool:
    return level >= _level


def plain(text: str, stream: TextIO | None = None) -> None:
    """Print without a prefix, whatever the level."""
    print(text, file=stream or sys.stdout, flush=True)
    note_output()


def note_output() -> None:
    global _printed_at
    _printed_at = time.monotonic()


def seconds_of_silence() -> float:
    return time.monotonic() - _printed_at


def debug(text: str) -> None:
    _emit(DEBUG, text)


def info(text: str) -> None:
    _emit(INFO, text)


def notice(text: str) -> None:
    """An info line on standard error, where Coqui STT says which alphabet it found."""
    _emit(INFO, text, sys.stderr)


def warn(text: str) -> None:
    _emit(WARNING, text)


def error(text: str, stream: TextIO | None = None) -> None:
    _emit(ERROR, text, stream)


def _emit(level: int, text: str, stream: TextIO | None = None) -> None:
    if enabled(level):
        prefix = "DIWE"[level]
        plain("\n".join(f"{prefix} {line}" for line in text.split("\n")), stream)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
