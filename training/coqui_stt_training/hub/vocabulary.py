"""A pretrained model's output tokens, as one of our alphabets."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from coqui_stt_training.base.errors import CheckpointError
from coqui_stt_training.hub.files import read_settings
from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.pieces import WORD_START

_SPECIAL = re.compile(r"<\S+>|\[(PAD|UNK)\]")


@dataclass(frozen=True)
class Vocabulary:
    columns: Mapping[str, int]
    """Of each label. Tokens such as <unk> are never written, and have none."""
    blank: int
    has_pieces: bool = False
    """Whether labels that are made of others are byte-pair merges, in the order of the columns."""

    @classmethod
    def of_tokens(cls, tokens: Mapping[str, int], blank: int, separator: str = "|") -> "Vocabulary":
        columns = {
            " " if token == separator else token: column
            for token, column in tokens.items()
            if token and column != blank and not _SPECIAL.fullmatch(token)
        }
        if not any(label.islower() for label in columns):
            columns = {label.lower(): column for label, column in columns.items()}
        return cls(columns, blank)

    @classmethod
    def from_folder(cls, folder: Path, blank: int, size: int, language: str) -> "Vocabulary | None":
        """None if the folder has no vocabulary of a kind that we read."""
        if (folder / "vocab.json").exists():
            return cls._from_characters(folder, blank, size, language)
        path = folder / "tokenizer.json"
        model = read_settings(path).get("model") if path.exists() else None
        tokens = model.get("vocab") if isinstance(model, dict) and model.get("type") == "BPE" else 0
        if not isinstance(tokens, dict) or WORD_START not in tokens:
            return None
        _check_fit(path, [blank, *tokens.values()], size)
        spaced = {token.replace(WORD_START, " "): column for token, column in tokens.items()}
        return replace(cls.of_tokens(spaced, blank, " "), has_pieces=True)

    @classmethod
    def _from_characters(cls, folder: Path, blank: int, size: int, language: str) -> "Vocabulary":
        options = folder / "tokenizer_config.json"
        settings = read_settings(options) if options.exists() else {}
        tokens = read_settings(folder / "vocab.json")
        # MMS has a vocabulary for each language, and its weights hold one language's head.
        if isinstance(
            of_language := tokens.get(language or str(settings.get("target_lang"))), dict
        ):
            tokens = of_language
        _check_fit(folder / "vocab.json", [blank, *tokens.values()], size)
        separator = settings.get("word_delimiter_token")
        return cls.of_tokens(tokens, blank, separator if isinstance(separator, str) else "|")

    @property
    def alphabet(self) -> Alphabet:
        """Space, letters, and then the rest: for English, the order of Coqui STT's scorers."""
        pieces = self._pieces()
        characters = self.columns.keys() - pieces
        order = sorted(characters, key=lambda label: (label != " ", not label.isalpha(), label))
        return Alphabet(tuple(order)).with_pieces(pieces)

    def with_pieces(self, characters: Alphabet) -> Alphabet:
        """Adds the pieces that they spell, without which the head writes nonsense."""
        shared, columns = self.shared_with(characters)
        if characters.bytes_mode or shared != characters:
            return characters
        labels = dict(zip(columns, shared.labels, strict=False))
        spellings = ([labels.get(self.columns[one], "") for one in p] for p in self._pieces())
        return characters.with_pieces("".join(one) for one in spellings if all(one))

    def shared_with(self, wanted: Alphabet) -> tuple[Alphabet, list[int]]:
        """The labels that this has too, in either case; and their columns, then the blank's."""
        shared: dict[int, str] = {}
        for spell in (str, str.lower, str.upper):
            for label in wanted.labels:
                if spell(label) in self.columns and label not in shared.values():
                    shared.setdefault(self.columns[spell(label)], label)
        columns = {label: column for column, label in shared.items()}
        labels = tuple(label for label in wanted.labels if label in columns)
        pieces = columns.keys() & wanted.labels[wanted.characters.size :]
        alphabet = Alphabet(labels, piece_count=len(pieces))
        return alphabet, [*(columns[label] for label in labels), self.blank]

    def _pieces(self) -> list[str]:
        in_order = sorted(self.columns, key=self.columns.__getitem__) if self.has_pieces else []
        return [label for label in in_order if label[1:] and set(label) <= self.columns.keys()]


def _check_fit(path: Path, columns: Iterable[object], size: int) -> None:
    if not all(isinstance(column, int) and 0 <= column < size for column in columns):
        raise CheckpointError(
            f"{path} does not fit the model's {size} outputs. Copy the model's folder again."
        )
