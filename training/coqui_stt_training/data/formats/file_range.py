"""A range of a file's bytes as a file of its own, for a library to read."""

import io
from typing import Any, BinaryIO, cast


class FileRange(io.RawIOBase):
    """No seek raises an exception, whose traceback the libraries' callbacks would print."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position < 1 << 62:
            return -1
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        self._file.seek(self._start + self._position)
        content = self._file.read(count)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def byte_range(file: BinaryIO, start: int, size: int) -> BinaryIO:
    return cast(BinaryIO, FileRange(file, start, size))
