"""The kinds of problem that the audit knows, and a collection of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from coqui_stt_training.data.formats.recording import REMEDIES, Fault
from coqui_stt_training.data.sample import Sample

Effect = Literal["fatal", "bad row", "filtered", "warning"]
"""Fatal stops any run; a bad row follows --on_bad_samples; a filtered row is always left out."""


@dataclass(frozen=True, eq=False)
class Kind:
    """`remedy` is empty where each finding states its own."""

    name: str
    effect: Effect
    title: str
    remedy: str = ""

    @property
    def is_error(self) -> bool:
        return self.effect in ("fatal", "bad row")

    @property
    def severity(self) -> str:
        return "error" if self.is_error else "warning"


_KINDS: list[Kind] = []


def _kind(name: str, effect: Effect, title: str, remedy: str = "") -> Kind:
    _KINDS.append(Kind(name, effect, title, remedy))
    return _KINDS[-1]


UNREADABLE_MANIFEST = _kind("unreadable_manifest", "fatal", "Unreadable manifest")
EMPTY_SET = _kind(
    "empty_set", "fatal", "Empty set", "Add or mend rows, or leave the manifest out of the flags."
)
BAD_ALPHABET = _kind("bad_alphabet", "fatal", "Unusable alphabet")
DUPLICATE_LABELS = _kind("duplicate_labels", "fatal", "Duplicate alphabet labels")
BAD_CHECKPOINT = _kind("bad_checkpoint", "fatal", "Unusable checkpoint")
BAD_SCORER = _kind("bad_scorer", "fatal", "Unusable scorer")
BAD_AUGMENTATION_AUDIO = _kind("bad_augmentation_audio", "fatal", "Unusable audio for --augment")
UNWRITABLE_OUTPUT = _kind(
    "unwritable_output",
    "fatal",
    "Output that cannot be written",
    "Choose another path, or change the folder's rights.",
)
DISK_SPACE = _kind(
    "disk_space",
    "fatal",
    "Too little disk space",
    "Free some space, lower --max_to_keep, or save to another disk.",
)

MALFORMED_ROW = _kind("malformed_row", "bad row", "Malformed row")
_AUDIO_TITLES: dict[Fault, str] = {
    "missing": "Missing audio",
    "empty": "Empty audio",
    "truncated": "Truncated audio",
    "undecodable": "Undecodable audio",
    "oversized": "Audio over the length limit",
    "misplaced": "Segment outside its recording",
}
AUDIO_FAULTS = {
    fault: _kind(f"{fault}_audio", "bad row", title, REMEDIES[fault])
    for fault, title in _AUDIO_TITLES.items()
}
FORBIDDEN_PATH = _kind(
    "forbidden_path",
    "bad row",
    "Forbidden audio path",
    "Delete the row, or change --forbid_audio_path_contains.",
)
EMPTY_TRANSCRIPT = _kind(
    "empty_transcript", "bad row", "Empty transcript", "Write the transcript, or delete the row."
)
UNKNOWN_CHARACTERS = _kind(
    "unknown_characters",
    "bad row",
    "Characters outside the alphabet",
    "Correct the transcripts, or add the characters to the alphabet (to fine-tune with a new "
    "alphabet, give --alphabet_config_path and --drop_source_layers 1).",
)
TOO_FEW_FRAMES = _kind(
    "too_few_frames",
    "bad row",
    "Audio too short for its transcript",
    "Check that the clip is whole and that the transcript belongs to it.",
)
FAILED_MID_RUN = _kind("failed_mid_run", "bad row", "Sample that went bad during the run")

OUTSIDE_DURATION = _kind(
    "outside_duration",
    "filtered",
    "Left out for its duration",
    "Change --min_duration or --max_duration to keep these.",
)

SHARED_AUDIO = _kind(
    "shared_audio",
    "warning",
    "Same audio in train and in dev or test",
    "Delete one of the two rows: the scores will look better than the model is.",
)
SHARED_SPEAKER = _kind(
    "shared_speaker",
    "warning",
    "Same speaker in train and in dev or test",
    "Split by speaker, if the model is meant for new voices.",
)
DUPLICATE = _kind("duplicate", "warning", "Duplicate audio", "Keep one row for each clip.")
SILENCE = _kind(
    "silence", "warning", "Silence", "Listen to the clip, and delete the row if nobody speaks."
)
CLIPPING = _kind(
    "clipping", "warning", "Clipping", "Listen to the clip; record with less gain if it distorts."
)
OUTLYING_LENGTH = _kind(
    "outlying_length",
    "warning",
    "Outlying length",
    "The longest clip decides the memory needed. See --min_duration and --max_duration.",
)
OUTLYING_RATE = _kind(
    "outlying_speaking_rate",
    "warning",
    "Outlying speaking rate",
    "Listen to the clip, and check that the transcript is all of it and no more.",
)
DURATION_MISMATCH = _kind(
    "duration_mismatch",
    "warning",
    "Duration column disagrees with the file",
    "Correct the duration. If the row is meant as a segment, give it an offset of 0.",
)
MIXED_RATES = _kind(
    "mixed_sample_rates",
    "warning",
    "Mixed sample rates",
    "Resampling cannot restore high frequencies; check that dev and test resemble train.",
)
MIXED_NORMALISATION = _kind(
    "mixed_normalisation",
    "warning",
    "Mixed Unicode normalisation",
    "Convert the manifests to one form (uconv -x nfc), or one letter may get two sets of labels.",
)
DECOMPOSED_TEXT = _kind(
    "decomposed_text",
    "warning",
    "Decomposed (NFD) text",
    "If accents are not meant to be labels of their own, convert the manifests (uconv -x nfc).",
)
INVISIBLE_CHARACTERS = _kind(
    "invisible_characters",
    "warning",
    "Invisible or damaged characters",
    "Replace each with a plain space or remove it, or the model will learn to write it.",
)


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem. `count` is how many rows it stands for."""

    detail: str
    manifest: str | None = None
    line: int | None = None
    sample: Sample | None = None
    count: int = 1

    @classmethod
    def about(cls, sample: Sample, detail: str, count: int = 1) -> "Finding":
        return cls(detail, sample.manifest, sample.line, sample, count)

    @property
    def where(self) -> str:
        return ":".join(str(part) for part in (self.manifest, self.line) if part is not None)

    def __str__(self) -> str:
        audio = self.sample.id if self.sample and self.sample.id != self.where else ""
        return ": ".join(part for part in (self.where, audio, self.detail) if part)


@dataclass(eq=False)
class Group:
    """The findings of one kind. `notes` sum them up."""

    kind: Kind
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(finding.count for finding in self.findings)


class Findings:
    """Iterates over the kinds that were found, the gravest first."""

    def __init__(self) -> None:
        self._groups = {kind: Group(kind) for kind in _KINDS}

    def add(self, kind: Kind, finding: Finding) -> None:
        self._groups[kind].findings.append(finding)

    def note(self, kind: Kind, text: str) -> None:
        self._groups[kind].notes.append(text)

    def having(self, *effects: Effect) -> list[Group]:
        return [group for group in self if group.kind.effect in effects]

    def __iter__(self) -> Iterator[Group]:
        return (group for group in self._groups.values() if group.findings)
