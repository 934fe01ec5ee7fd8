"""Finds out whether work fits in memory without letting it take more than there is."""

import threading
from collections.abc import Callable

import psutil
import tensorflow as tf

from coqui_stt_training.base.machine import free_memory

# Fragmentation and the loader grow a long run beyond what one trial takes.
_USABLE_SHARE = 0.85
# No step takes this many times its model's low estimate, so smaller trials need no run-up.
_WORST_UNDERESTIMATE = 6
_SECONDS_BETWEEN_SAMPLES = 0.002


class MemoryGauge:
    """A GPU reports exhaustion. RAM does not, and the kernel would kill us: so trials grow by
    doubling, and one is run only if the trials before it predict that it fits."""

    def __init__(self) -> None:
        self.budget = int(free_memory() * _USABLE_SHARE)
        self._process = psutil.Process()
        self._baseline = self._used()
        self._in_ram = not tf.config.list_logical_devices("GPU")

    def most_that_fit(self, wanted: int, estimate: int, run: Callable[[int], object]) -> int:
        """The most clips, up to `wanted`, for which `run` works. `estimate` is bytes a clip."""
        safe = self.budget // (_WORST_UNDERESTIMATE * max(1, estimate)) if self._in_ram else wanted
        if safe == 0 and 2 * estimate > self.budget:
            return 0
        fitted, fitted_peak, failed = 0, 0, wanted + 1
        size = max(1, min(wanted, safe))
        while fitted < size:
            peak = self._peak_during(run, size)
            if peak is None or (self._in_ram and peak > self.budget):
                failed = size
                size = (fitted + failed) // 2
                continue
            per_clip = max(2 * estimate, (peak - fitted_peak) // (size - fitted))
            room = (self.budget - peak) // per_clip if self._in_ram else wanted
            fitted, fitted_peak = size, peak
            ceiling = wanted if failed > wanted else (fitted + failed) // 2
            size = min(2 * fitted, fitted + room, ceiling)
        return fitted

    def _used(self) -> int:
        """Without mapped libraries, which the kernel can drop."""
        memory = self._process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def _peak_during(self, run: Callable[[int], object], size: int) -> int | None:
        peak, done = self._used(), threading.Event()

        def watch() -> None:
            nonlocal peak
            while not done.wait(_SECONDS_BETWEEN_SAMPLES):
                peak = max(peak, self._used())

        watcher = threading.Thread(target=watch, name="memory gauge")
        watcher.start()
        try:
            run(size)
        except (tf.errors.ResourceExhaustedError, MemoryError):
            return None
        finally:
            done.set()
            watcher.join()
        return max(peak, self._used()) - self._baseline
