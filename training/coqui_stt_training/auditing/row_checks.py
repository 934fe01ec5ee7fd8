"""The errors of single rows: whatever would stop a step of training."""

import operator
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from coqui_stt_training.auditing import findings as kinds
from coqui_stt_training.auditing.findings import Findings
from coqui_stt_training.auditing.measure import Failures
from coqui_stt_training.auditing.source import Mask, Source, rows_of
from coqui_stt_training.base.log import counted
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.config.source_names import PIPE
from coqui_stt_training.data.audio import MAX_CLIP_SECONDS, resampled_length
from coqui_stt_training.data.sources.names import protocol_of
from coqui_stt_training.models.spec import ModelSpec
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.lines import readable_path
from coqui_stt_training.text.unicode import canonical, describe_character

_CHARACTERS_SHOWN_FOR_A_ROW = 8
# More samples than any clip within the limits has.
_MANY_SAMPLES = 1 << 40


def check_audio(source: Source, failures: Failures, config: SttConfig, findings: Findings) -> None:
    """Reject the clips that could not be read, and filter the others by duration."""
    shortest, longest = config.min_duration, config.max_duration or np.inf
    for row, (fault, reason) in failures.items():
        if fault == "oversized" and longest <= MAX_CLIP_SECONDS:
            source.filtered[row] = True
            source.reject(row, kinds.OUTSIDE_DURATION, reason, findings)
        else:
            source.reject(row, kinds.AUDIO_FAULTS[fault], reason, findings)
    seconds = source.seconds
    for row in rows_of(source.was_decoded & ((seconds < shortest) | (seconds > longest))):
        is_short = seconds[row] < shortest
        limit = f"under --min_duration {shortest}" if is_short else f"over --max_duration {longest}"
        source.filtered[row] = True
        source.reject(row, kinds.OUTSIDE_DURATION, f"{seconds[row]:.2f} s is {limit}", findings)


def check_paths(source: Source, forbidden: Sequence[str], findings: Findings) -> None:
    """The whole path counts, so the result does not hang on how the manifest was named."""
    if not forbidden:
        return
    parts = [canonical(readable_path(part)).replace("\\", "/") for part in forbidden]
    here = readable_path(Path.cwd())
    for row, sample in enumerate(source.samples):
        whole = sample.path
        if not (protocol_of(whole) or whole.startswith(PIPE)):
            whole = os.path.normpath(os.path.join(here, whole))  # noqa: PTH118
        path = canonical(whole).replace("\\", "/")
        if part := next((part for part in parts if part in path), None):
            shown = "the path" if whole == sample.path else f"the full path, {whole},"
            source.reject(row, kinds.FORBIDDEN_PATH, f"{shown} contains {part!r}", findings)


def check_transcripts(
    sources: Sequence[Source], alphabet: Alphabet | None, findings: Findings
) -> None:
    totals: Counter[str] = Counter()
    first_seen: dict[str, str] = {}
    for source in sources:
        for row in rows_of((source.text_lengths == 0) & ~source.filtered):
            source.reject(row, kinds.EMPTY_TRANSCRIPT, "the transcript is empty", findings)
        if alphabet is None or alphabet.bytes_mode:
            continue
        for row in rows_of(_needs_other_spelling(source, alphabet) & ~source.filtered):
            if unknown := alphabet.unknown_characters(source.transcripts[row]):
                totals.update(unknown)
                distinct = list(dict.fromkeys(unknown))
                for character in distinct:
                    if character not in first_seen:
                        first_seen[character] = source.samples[row].where
                source.reject(row, kinds.UNKNOWN_CHARACTERS, _list_briefly(distinct), findings)
    for character, count in totals.most_common():
        findings.note(
            kinds.UNKNOWN_CHARACTERS,
            f"{describe_character(character)}: {counted(count, 'time')}, first at "
            f"{first_seen[character]}",
        )


def check_frames(
    source: Source, spec: ModelSpec, alphabet: Alphabet | None, resample: bool, findings: Findings
) -> None:
    """CTC needs a frame for each label, and one more between two that are the same."""

    @cache
    def samples_for(frames: int) -> int:
        return bisect_left(range(_MANY_SAMPLES), frames, key=spec.output_frames)

    lengths = source.measurements["frames"]
    rates = np.maximum(1, source.measurements["rate"])
    at_model_rate = resampled_length(lengths, rates, spec.sample_rate)
    if resample:
        lengths = at_model_rate
    elif source.roles != ["train"]:
        lengths = np.minimum(lengths, at_model_rate)
    # Most rows would pass even if every label were doubled, and need not be encoded.
    most_labels = source.text_lengths
    if alphabet and alphabet.bytes_mode:
        most_labels = np.array([len(text.encode()) for text in source.transcripts], np.int64)
    counts, places = np.unique(most_labels, return_inverse=True)
    doubtful = lengths < np.array([samples_for(2 * int(count)) for count in counts])[places]
    if alphabet and not alphabet.bytes_mode:
        doubtful |= _needs_other_spelling(source, alphabet)
    seconds = source.seconds
    for row in rows_of(doubtful & source.was_decoded):
        labels = _labels(source.transcripts[row], alphabet)
        repeats = sum(map(operator.eq, labels, labels[1:]))
        if lengths[row] < samples_for(len(labels) + repeats):
            doubled = f" ({counted(len(labels), 'label')}, {repeats} doubled)" if repeats else ""
            frames = counted(spec.output_frames(int(lengths[row])), "frame")
            detail = (
                f"{seconds[row]:.2f} s gives {frames}, and the transcript needs "
                f"{len(labels) + repeats}{doubled}"
            )
            source.reject(row, kinds.TOO_FEW_FRAMES, detail, findings)


def _labels(text: str, alphabet: Alphabet | None) -> Sequence[object]:
    """The labels, or the characters as the nearest guess if they cannot be had."""
    return text if alphabet is None or alphabet.unknown_characters(text) else alphabet.encode(text)


def _needs_other_spelling(source: Source, alphabet: Alphabet) -> Mask:
    strangers = source.characters - set(alphabet.labels)
    if not strangers:
        return np.zeros(len(source.samples), bool)
    return ~np.fromiter(map(strangers.isdisjoint, source.transcripts), bool, len(source.samples))


def _list_briefly(characters: list[str]) -> str:
    shown = characters[:_CHARACTERS_SHOWN_FOR_A_ROW]
    more = f" and {len(characters) - len(shown)} more" if len(characters) > len(shown) else ""
    return "the alphabet lacks " + ", ".join(map(repr, shown)) + more
