"""learning_curve.svg in the save folder: the losses and error rates, on logarithmic scales."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from coqui_stt_training.base.files import atomic_writer
from coqui_stt_training.training.trackers import history
from coqui_stt_training.training.trackers.base import Tracker

FILE_NAME = "learning_curve.svg"

_SECONDS_BETWEEN_PICTURES = 60
_MOST_POINTS = 400
_FLOOR = 1e-3
_PANELS = {
    "Loss": {"train": ("train", "step_loss"), "dev": ("dev", "step_loss")},
    "Dev error rate": {"WER": ("dev", "wer"), "CER": ("dev", "cer")},
}
_PLOTTED = [key for panel in _PANELS.values() for key in panel.values()]


class Curve:
    """Neighbouring values are averaged as it grows, so it takes constant memory."""

    def __init__(self) -> None:
        self._sums: list[list[float]] = []
        self._span = 1

    def add(self, step: float, value: float) -> None:
        if not self._sums or self._sums[-1][2] >= self._span:
            if len(self._sums) == _MOST_POINTS:
                pairs = zip(self._sums[::2], self._sums[1::2], strict=True)
                self._sums = [[a + b for a, b in zip(*pair, strict=True)] for pair in pairs]
                self._span *= 2
            self._sums.append([0, 0, 0])
        self._sums[-1] = [a + b for a, b in zip(self._sums[-1], (step, value, 1), strict=True)]

    def points(self) -> list[tuple[float, float]]:
        return [(steps / count, max(_FLOOR, values / count)) for steps, values, count in self._sums]


class LearningCurves(Tracker):
    def __init__(self, folder: Path, lineage: str) -> None:
        """Goes on from the lineage's rows in the history."""
        self._path = folder / FILE_NAME
        self._curves: dict[tuple[str, str], Curve] = defaultdict(Curve)
        # Drawing at the first step leaves no import for the exit to wait for.
        self._drawn_at = -math.inf
        with suppress(OSError), (folder / history.FILE_NAME).open("rb") as file:
            for row in map(history.parse_row, file):
                if row and row.get("run") == lineage:
                    self._add(row.get("role", ""), row["step"], row)

    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        self._add(role, step, values)
        if time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_PICTURES:
            self._draw()

    def close(self) -> None:
        self._draw()

    def _add(self, role: str, step: int, values: Mapping[str, float | None]) -> None:
        for name, value in values.items():
            if (role, name) in _PLOTTED and value is not None and math.isfinite(value):
                self._curves[role, name].add(step, value)

    def _draw(self) -> None:
        panels = {t: keys for t, keys in _PANELS.items() if self._curves.keys() & keys.values()}
        if not panels:
            return
        # It would otherwise remark on its font cache, and on a home that cannot be written.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        from matplotlib import rc_context, ticker
        from matplotlib.figure import Figure

        # Fixed margins, plain numbers and text left as text make it several times quicker.
        figure = Figure(figsize=(5 * len(panels), 3.5))
        figure.subplots_adjust(left=0.14 / len(panels), right=0.97, bottom=0.14)
        for place, (title, keys) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), place, xlabel="Step", yscale="log")
            axes.set_title(title, y=1)
            for label, key in keys.items():
                if key in self._curves:
                    points = self._curves[key].points()
                    marker = "o" if len(points) == 1 else ""
                    axes.plot(*zip(*points, strict=True), marker=marker, label=label, gid=label)
            low, high = axes.get_ylim()
            axes.minorticks_off()
            axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
            subs = (1,) if high > 1e3 * low else (1, 2, 5)
            axes.yaxis.set_major_locator(
                ticker.LogLocator(subs=subs) if high > 10 * low else ticker.MaxNLocator(5)
            )
            axes.yaxis.set_major_formatter("{x:g}")
            axes.grid(color="0.9")
            axes.legend(loc="upper right")
        with rc_context({"svg.fonttype": "none"}), atomic_writer(self._path) as file:
            figure.savefig(file, format="svg")
        self._drawn_at = time.monotonic()
