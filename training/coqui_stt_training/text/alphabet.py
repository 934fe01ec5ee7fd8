"""The labels that a model writes, and Coqui STT's alphabet.txt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coqui_stt_training.base.errors import DataError
from coqui_stt_training.text.lines import BOM, read_lines, readable_path
from coqui_stt_training.text.pieces import merge
from coqui_stt_training.text.tags import TAG
from coqui_stt_training.text.unicode import (
    canonical,
    clusters,
    describe_character,
    equivalent_spellings,
)

MAX_LABELS = 200_000

_FILE_HEADER = (
    "# One label on each line, numbered from 0. A line that starts with # is a comment;\n"
    "# the label # is written \\#. The line that holds one space is the word separator.\n"
)


class DuplicateLabelsError(DataError):
    """An alphabet file lists a label more than once. `repeats` has a message for each."""

    def __init__(self, repeats: list[str], without_repeats: "Alphabet") -> None:
        super().__init__(repeats, without_repeats)
        self.repeats = repeats
        self.without_repeats = without_repeats

    def __str__(self) -> str:
        return "\n".join(self.repeats[:20])


@dataclass(frozen=True)
class Alphabet:
    """Label n is `labels[n]`, and the CTC blank comes after the last.

    In bytes mode label n is the UTF-8 byte n + 1, held in `labels` as `chr(n + 1)`.
    """

    labels: tuple[str, ...]
    bytes_mode: bool = False
    piece_count: int = 0
    """The last so many labels are sub-word pieces, in the order in which they merge."""

    @classmethod
    def for_bytes(cls) -> "Alphabet":
        return cls(tuple(map(chr, range(1, 256))), bytes_mode=True)

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> "Alphabet":
        """The sorted code points of the texts as written, so it encodes every one of them."""
        characters: set[str] = set()
        for text in texts:
            characters.update(text)
        return cls(tuple(sorted(characters)))

    @classmethod
    def from_file(cls, path: str | Path, *, size_hint: int | None = None) -> "Alphabet":
        """Read an alphabet.txt, without the byte-order mark and stray spaces of editors.

        Coqui STT made labels of those. If only its reading gives `size_hint` labels, the count
        of a checkpoint, that reading is kept.
        """
        name = readable_path(path)
        lines = []
        for line in read_lines(path, keep_bom=True):
            lines.append(line)
            if len(lines) > MAX_LABELS:
                raise DataError(
                    f"{name}: more than the limit of {MAX_LABELS:,} lines. Check that this is "
                    "an alphabet, with one character on each line."
                )
        literal, tidy = _labels_by_line(lines), _labels_by_line(_without_editor_traces(lines))
        labels = literal if len(literal) == size_hint != len(tidy) else tidy
        if not labels:
            raise DataError(f"{name}: the alphabet has no labels. List one character on each line.")
        _refuse_duplicates(name, labels)
        return cls(tuple(labels.values()))

    @property
    def size(self) -> int:
        """The number of labels, without the blank."""
        return len(self.labels)

    @property
    def blank(self) -> int:
        return len(self.labels)

    @cached_property
    def characters(self) -> "Alphabet":
        """This alphabet without its pieces, which is what files and scorers know."""
        return Alphabet(self.labels[: -self.piece_count]) if self.piece_count else self

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """The labels in brackets. Each is one training target, and none counts as a word."""
        return tuple(filter(TAG.fullmatch, self.characters.labels))

    @cached_property
    def marks_word_starts(self) -> bool:
        """Whether some pieces start with a space, as SentencePiece's do.

        Then one space comes before each word, the first too, and no other space is kept.
        """
        return any(piece.startswith(" ") for piece in self._piece_ranks)

    @cached_property
    def word_separator(self) -> str:
        """Empty for a script without spaces."""
        return "" if self.unknown_characters(" ") else " "

    def with_pieces(self, pieces: Iterable[str]) -> "Alphabet":
        added = tuple(piece for piece in pieces if piece not in self._ids)
        return Alphabet(self.labels + added, piece_count=len(added))

    def encode(self, text: str) -> list[int]:
        ids, unknown = self._match(_marked(text) if self.marks_word_starts else text)
        if unknown:
            listed = ", ".join(map(describe_character, dict.fromkeys(unknown)))
            raise DataError(
                f"The alphabet lacks {listed}. Add to the alphabet, or correct the text."
            )
        if not self.piece_count:
            return ids
        units = merge([self.labels[label] for label in ids], self._piece_ranks)
        return [self._ids[unit] for unit in units]

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.labels[label] for label in ids)
        if self.marks_word_starts:
            return _marked(text)[1:]
        return text.encode("latin-1").decode("utf-8", "replace") if self.bytes_mode else text

    def word_spans(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        """The first position of each word, and the one after its last. A lone space is in none."""
        spans: list[tuple[int, int]] = []
        is_in_word = False
        for position, text in enumerate(map(self.labels.__getitem__, ids)):
            if text != " ":
                first = spans.pop()[0] if is_in_word and not text.startswith(" ") else position
                spans.append((first, position + 1))
            is_in_word = text != " "
        return spans

    def unknown_characters(self, text: str) -> list[str]:
        """Every occurrence of a character that keeps `text` from being encoded."""
        return self._match(text)[1]

    def spell(self, text: str) -> str:
        """`text` as a model with this alphabet writes it. DataError if it cannot."""
        return self.decode(self.encode(text))

    def file_content(self) -> bytes:
        """An alphabet.txt that Coqui STT 1.4 and `from_file` read back as these labels."""
        if self.bytes_mode:
            return b"# Bytes output mode: label n is the UTF-8 byte n + 1. No file is needed.\n"
        for label in self.labels:
            if label in ("", "\\#") or {"\n", "\r"} & set(label) or "#" == label[0] != label:
                raise DataError(
                    f"An alphabet file cannot hold the label {label!r}. "
                    "Remove it from the transcripts."
                )
        lines = ("\\#" if label == "#" else label for label in self.labels)
        return (_FILE_HEADER + "".join(f"{line}\n" for line in lines)).encode()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    @cached_property
    def _piece_ranks(self) -> dict[str, int]:
        return {piece: rank for rank, piece in enumerate(self.labels[self.characters.size :])}

    @cached_property
    def _ids_by_canonical_form(self) -> dict[str, int]:
        return {canonical(label): index for label, index in self._ids.items()} | self._ids

    @cached_property
    def _long_labels(self) -> re.Pattern[str] | None:
        """Finds the labels of several letters that are training targets, longest first.

        Coqui STT trains `ch` as `c` and `h`, so that stays wherever single labels can spell it.
        """
        targets = [
            label
            for label in self.characters.labels
            if len(label) > 1 and label.split() == [label] and len(list(clusters(label))) > 1
            if label in self.tags or self._match_letters(label)[1]
        ]
        targets.sort(key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, targets))})") if targets else None

    def _match(self, text: str) -> tuple[list[int], list[str]]:
        """The labels of `text`, and the characters that have none."""
        if self.bytes_mode:
            unknown = [c for c in text if c == "\0" or "\ud800" <= c <= "\udfff"]
            return [byte - 1 for byte in text.encode("utf-8", "ignore")], unknown
        if self._long_labels is None:
            return self._match_letters(text)
        ids, unknown = [], []
        for place, part in enumerate(self._long_labels.split(text)):
            found, lacking = ([self._ids[part]], []) if place % 2 else self._match_letters(part)
            ids += found
            unknown += lacking
        return ids, unknown

    def _match_letters(self, text: str) -> tuple[list[int], list[str]]:
        try:
            return list(map(self._ids.__getitem__, text)), []
        except KeyError:
            return self._match_equivalent(text)

    def _match_equivalent(self, text: str) -> tuple[list[int], list[str]]:
        known = self._ids_by_canonical_form
        ids: list[int] = []
        unknown: list[str] = []
        for cluster in text if text.isascii() else clusters(canonical(text)):
            if cluster in known:
                ids.append(known[cluster])
                continue
            for pieces in equivalent_spellings(cluster):
                if all(piece in known for piece in pieces):
                    ids.extend(known[piece] for piece in pieces)
                    break
            else:
                unknown.extend(character for character in cluster if character not in known)
        return ids, unknown


def _marked(text: str) -> str:
    return "".join(f" {word}" for word in text.split(" ") if word)


def _labels_by_line(lines: list[str]) -> dict[int, str]:
    return {
        number: "#" if line == "\\#" else line
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    }


def _without_editor_traces(lines: list[str]) -> list[str]:
    """Drop the byte-order mark and padding. Padded labels could never be training targets."""
    if lines:
        lines = [lines[0].removeprefix(BOM), *lines[1:]]
    if any(line.strip() for line in lines) and all(line.endswith(" ") for line in lines if line):
        lines = [line[:-1] for line in lines]
    taken = set(lines)
    tidy = []
    for line in lines:
        bare = line.strip(" \t") or " "
        if len(line) > 1 and bare != line:
            if bare not in taken and not bare.startswith("#"):
                taken.add(bare)
                line = bare
            elif bare == " ":
                line = ""
        tidy.append(line)
    return tidy


def _refuse_duplicates(name: str, labels: dict[int, str]) -> None:
    places = defaultdict(list)
    for number, label in labels.items():
        places[label].append(number)
    repeats = [
        f"{name}:{number}: the label {label!r} is already on line {numbers[0]}. Delete one of them."
        for label, numbers in places.items()
        for number in numbers[1:]
    ]
    if repeats:
        raise DuplicateLabelsError(repeats, Alphabet(tuple(places)))
