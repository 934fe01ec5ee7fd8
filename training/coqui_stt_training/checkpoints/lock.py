"""One training run at a time in a save folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from coqui_stt_training.base.errors import SttError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process however that ends."""
    with ExitStack() as stack:
        # The audit reports a folder that cannot be written. Some file systems have no locks.
        with suppress(OSError, NotImplementedError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
            except filelock.Timeout:
                raise SttError(
                    f"Another run is training in {folder}. Stop it, or choose another folder."
                ) from None
        yield
