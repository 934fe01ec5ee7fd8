"""A manifest under audit: its rows, what was measured of their clips, and which are usable."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from coqui_stt_training.auditing import findings as kinds
from coqui_stt_training.auditing.findings import Finding, Findings, Kind
from coqui_stt_training.auditing.measure import MEASUREMENT, Measurements
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.data.manifest import iter_samples
from coqui_stt_training.data.sample import Dataset, Sample
from coqui_stt_training.text.lines import readable_path

Role = Literal["train", "dev", "metrics", "test"]
Mask = NDArray[np.bool_]


@dataclass(eq=False)
class Source:
    """One manifest, checked once however many flags name it."""

    name: str
    roles: list[Role]
    samples: list[Sample]
    is_readable: bool
    malformed_rows: int

    def __post_init__(self) -> None:
        self.measurements: Measurements = np.zeros(len(self.samples), MEASUREMENT)
        self.usable: Mask = np.ones(len(self.samples), bool)
        self.filtered: Mask = np.zeros(len(self.samples), bool)
        self._details: dict[str, str] = {}

    @classmethod
    def read(cls, name: str, roles: list[Role], findings: Findings) -> "Source":
        shown = readable_path(name)
        faults: list[Finding] = []
        try:
            samples = list(
                iter_samples(name, lambda line, fault: faults.append(Finding(fault, shown, line)))
            )
        except DataError as error:
            findings.add(kinds.UNREADABLE_MANIFEST, Finding(str(error)))
            return cls(shown, roles, [], False, 0)
        for finding in faults:
            findings.add(kinds.MALFORMED_ROW, finding)
        return cls(shown, roles, samples, True, len(faults))

    @property
    def row_count(self) -> int:
        return len(self.samples) + self.malformed_rows

    @property
    def was_decoded(self) -> Mask:
        """The rows that have audio and that the user has not filtered out."""
        return np.asarray((self.measurements["rate"] > 0) & ~self.filtered)

    @property
    def seconds(self) -> NDArray[np.float64]:
        return np.asarray(self.measurements["frames"] / np.maximum(1, self.measurements["rate"]))

    @cached_property
    def transcripts(self) -> list[str]:
        return [sample.transcript for sample in self.samples]

    @cached_property
    def text_lengths(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.transcripts), np.int64, len(self.samples))

    @cached_property
    def characters(self) -> set[str]:
        found: set[str] = set()
        # After the first rows nearly every character is known, and deleting those is quick.
        for start in range(0, len(self.samples), 1000):
            text = "".join(self.transcripts[start : start + 1000])
            found.update(text.translate(dict.fromkeys(map(ord, found))) if text.isascii() else text)
        return found

    def reject(self, row: int, kind: Kind, detail: str, findings: Findings) -> None:
        self.usable[row] = False
        # One mistake in the flags can fail a million rows in the same words.
        detail = self._details.setdefault(detail, detail)
        findings.add(kind, Finding.about(self.samples[row], detail))

    def dataset(self, name: str) -> Dataset:
        samples = self.samples
        if not self.usable.all():
            samples = list(compress(samples, self.usable))
        sizes = [sample.size for sample in samples]
        size_array = None if None in sizes else np.array(sizes, np.int64)
        return Dataset(name, samples, self.seconds[self.usable], size_array)


def rows_of(mask: Mask) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
    return rows
