"""Which words were substituted, deleted and inserted."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import zip_longest

from rapidfuzz.distance import Levenshtein

from coqui_stt_training.evaluation.results import SampleResult, as_scored

WordPair = tuple[str, str]
"""A reference word and its hypothesis. One is empty in a deletion or an insertion."""


@dataclass(frozen=True)
class Edits:
    mistakes: Counter[WordPair]

    @classmethod
    def of(cls, samples: Iterable[SampleResult], tags: Collection[str] = ()) -> "Edits":
        pairs = (pair for s in samples if s.word_distance for pair in aligned_words(s, tags))
        return cls(Counter(pair for pair in pairs if pair[0] != pair[1]))

    @property
    def counts(self) -> tuple[int, int, int]:
        """Substitutions, deletions and insertions."""
        deletions = sum(count for (_, hyp), count in self.mistakes.items() if not hyp)
        insertions = sum(count for (ref, _), count in self.mistakes.items() if not ref)
        return self.mistakes.total() - deletions - insertions, deletions, insertions

    def commonest(self, count: int) -> list[tuple[WordPair, int]]:
        return sorted(self.mistakes.items(), key=lambda item: (-item[1], item[0]))[:count]


def aligned_words(sample: SampleResult, tags: Collection[str] = ()) -> list[WordPair]:
    ref, hyp = as_scored(sample.src, tags).split(), as_scored(sample.res, tags).split()
    return [
        pair
        for step in Levenshtein.opcodes(ref, hyp)
        for pair in zip_longest(
            ref[step.src_start : step.src_end],
            hyp[step.dest_start : step.dest_end],
            fillvalue="",
        )
    ]
