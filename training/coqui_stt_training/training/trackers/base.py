"""The interface of a tracker, and the guard that keeps one from harming a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from coqui_stt_training.base import log


@dataclass(frozen=True)
class Preview:
    """One dev clip, to be heard and seen."""

    reference: str
    hypothesis: str
    wav: bytes
    png: bytes

    @property
    def caption(self) -> str:
        return f"said: {self.reference}\nheard: {self.hypothesis}"


class Tracker:
    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        """`role` is train, dev or metrics."""
        raise NotImplementedError

    def previews(self, step: int, previews: Sequence[Preview]) -> None:
        """A tracker of numbers alone leaves this as it is."""

    def close(self) -> None:
        raise NotImplementedError


class Trackers(Tracker):
    """Passes everything on. A tracker that fails gets one warning and is then left out."""

    def __init__(self, makers: Mapping[str, Callable[[], Tracker]]) -> None:
        self._working: dict[str, Tracker] = {}
        self._open: list[Tracker] = []
        for name, make in makers.items():
            try:
                self._working[name] = make()
                self._open.append(self._working[name])
            except Exception as error:
                _warn(name, error)

    def scalars(self, role: str, step: int, values: Mapping[str, float]) -> None:
        self._each(lambda tracker: tracker.scalars(role, step, values))

    def previews(self, step: int, previews: Sequence[Preview]) -> None:
        self._each(lambda tracker: tracker.previews(step, previews))

    def close(self) -> None:
        failures = []
        while self._open:
            tracker = self._open.pop()
            try:
                tracker.close()
            except Exception as error:
                failures += [(name, error) for name, one in self._working.items() if one is tracker]
        self._working.clear()
        for failure in failures:
            _warn(*failure)

    def _each(self, action: Callable[[Tracker], None]) -> None:
        for name, tracker in list(self._working.items()):
            try:
                action(tracker)
            except Exception as error:
                del self._working[name]
                _warn(name, error)


def _warn(name: str, error: Exception) -> None:
    log.warn(f"Going on without {name}: {getattr(error, 'message', error)}")
