"""What a test report says beyond Coqui STT's: kinds of error, intervals and breakdowns."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coqui_stt_training.evaluation.bootstrap import Estimate, describe_interval, estimate
from coqui_stt_training.evaluation.edits import Edits
from coqui_stt_training.evaluation.report import RULE
from coqui_stt_training.evaluation.results import SampleResult, SetResult

_CONFUSIONS_PRINTED = 10
_GROUPS_PRINTED = 30
_RANGES = 5


@dataclass(frozen=True)
class Analysis:
    result: SetResult
    edits: Edits
    wer: Estimate

    @classmethod
    def of(cls, result: SetResult, tags: Collection[str] = ()) -> "Analysis":
        return cls(result, Edits.of(result.samples, tags), estimate(_word_counts(result)))

    @property
    def words(self) -> int:
        return sum(sample.word_length for sample in self.result.samples)


@dataclass(frozen=True)
class Breakdown:
    """`groups` has the worst first, and `wer` comes from resampling whole groups."""

    column: str
    groups: list[SetResult]
    wer: Estimate

    @classmethod
    def of(cls, result: SetResult, column: str, values: Sequence[str]) -> "Breakdown":
        names = [value or "(empty)" for value in _in_ranges(values)]
        members: defaultdict[str, list[SampleResult]] = defaultdict(list)
        for name, sample in zip(names, result.samples, strict=True):
            members[name].append(sample)
        groups = [SetResult(name, samples) for name, samples in members.items()]
        groups.sort(key=lambda group: (-group.wer, group.name))
        return cls(column, groups, estimate(_word_counts(result), names))


def format_analysis(analysis: Analysis, with_confusions: bool = True) -> str:
    substitutions, deletions, insertions = analysis.edits.counts
    lines = [
        f"Word errors: {analysis.wer.rate:.2%} of {analysis.words:,} words "
        f"({describe_interval(analysis.wer)})",
        f"Substitutions: {substitutions:,}, deletions: {deletions:,}, insertions: {insertions:,}",
    ]
    if with_confusions and analysis.edits.mistakes:
        lines.append("Commonest confusions:")
        for (ref, hyp), count in analysis.edits.commonest(_CONFUSIONS_PRINTED):
            lines.append(f"{count:7,}  {ref or '(inserted)'} -> {hyp or '(deleted)'}")
    return "\n".join([*lines, RULE])


def format_breakdown(breakdown: Breakdown) -> str:
    lines = [f"{'WER':>8} {'CER':>8} {'Clips':>7} {'Words':>8}  {breakdown.column}"]
    for group in breakdown.groups[:_GROUPS_PRINTED]:
        words = sum(sample.word_length for sample in group.samples)
        name = group.name.replace("\n", " ")
        lines.append(
            f"{group.wer:8.2%} {group.cer:8.2%} {len(group.samples):7,} {words:8,}  {name}"
        )
    if (more := len(breakdown.groups) - _GROUPS_PRINTED) > 0:
        lines.append(f"... and {more:,} better groups; --report_html shows them.")
    lines.append(f"Resampling whole groups: {describe_interval(breakdown.wer, 'groups')}")
    return "\n".join([*lines, RULE])


def _word_counts(result: SetResult) -> list[tuple[int, int]]:
    return [(sample.word_distance, sample.word_length) for sample in result.samples]


def _in_ranges(values: Sequence[str]) -> Sequence[str]:
    """Measurements, such as durations, fall into ranges. Whole numbers may be names, and stay."""
    import pandas as pd

    cells = pd.Series(values, dtype=object)
    numbers = pd.to_numeric(cells[cells != ""], errors="coerce")
    if (
        numbers.nunique() <= 2 * _RANGES
        or not np.isfinite(numbers).all()
        or not (numbers % 1).any()
    ):
        return values
    edges = np.unique(np.quantile(numbers, np.linspace(0, 1, _RANGES + 1), method="nearest"))
    names = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    ranges = pd.cut(numbers, [*edges[:-1], np.inf], right=False, labels=names, ordered=False)
    return ranges.astype(object).reindex(cells.index, fill_value="").tolist()
