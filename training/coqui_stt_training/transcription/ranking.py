"""--ranking: the segments with the most errors to mend for the time that checking them takes."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from coqui_stt_training.base.files import csv_bytes, inert_cell, write_atomically
from coqui_stt_training.text.lines import readable_path
from coqui_stt_training.transcription.formats import Utterance

MOST_SEGMENTS = 5000
# To find a segment and start on it. Without this, single doubtful words would lead the list.
_OVERHEAD_SECONDS = 2.0


class Ranking:
    def __init__(self) -> None:
        self._heap: list[tuple[float, str, float, float, str, float]] = []

    def noting(self, audio: Path, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        name = readable_path(audio.absolute())
        for one in utterances:
            if one.words:
                errors, seconds = len(one.words) * (1 - one.confidence), one.end - one.start
                merit = errors / (seconds + _OVERHEAD_SECONDS)
                entry = merit, name, one.start, seconds, one.transcript.strip(), one.confidence
                heapq.heappush(self._heap, entry)
                if len(self._heap) > MOST_SEGMENTS:
                    heapq.heappop(self._heap)
            yield one

    def write(self, path: Path) -> int:
        """A manifest whose transcripts are left for a person to type. Returns its length."""
        rows: list[Sequence[object]] = [
            ("wav_filename", "offset", "duration", "transcript", "heard", "confidence")
        ]
        for _, audio, start, seconds, heard, confidence in sorted(self._heap, reverse=True):
            rows.append(
                (audio, f"{start:.3f}", f"{seconds:.3f}", "", inert_cell(heard), confidence)
            )
        write_atomically(path, csv_bytes(rows))
        return len(self._heap)
