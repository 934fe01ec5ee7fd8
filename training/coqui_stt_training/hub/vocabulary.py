"""A pretrained model's output tokens, as one of our alphabets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from coqui_stt_training.base.errors import CheckpointError
from coqui_stt_training.hub.files import read_settings
from coqui_stt_training.text.alphabet import Alphabet

_SPECIAL = re.compile(r"<\S+>|\[(PAD|UNK)\]")


@dataclass(frozen=True)
class Vocabulary:
    columns: Mapping[str, int]
    """Of each label. Tokens such as <unk> are never written, and have none."""
    blank: int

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
    def from_folder(cls, folder: Path, blank: int, size: int) -> "Vocabulary":
        options = folder / "tokenizer_config.json"
        settings = read_settings(options) if options.exists() else {}
        tokens = read_settings(folder / "vocab.json")
        # MMS has a vocabulary for each language, and its weights hold one language's head.
        if isinstance(of_language := tokens.get(str(settings.get("target_lang"))), dict):
            tokens = of_language
        if not all(isinstance(n, int) and 0 <= n < size for n in (blank, *tokens.values())):
            raise CheckpointError(
                f"{folder / 'vocab.json'} does not fit the model's {size} outputs. "
                "Copy the model's folder again."
            )
        separator = settings.get("word_delimiter_token")
        return cls.of_tokens(tokens, blank, separator if isinstance(separator, str) else "|")

    @property
    def alphabet(self) -> Alphabet:
        """Space, letters, and then the rest: for English, the order of Coqui STT's scorers."""
        order = sorted(self.columns, key=lambda label: (label != " ", not label.isalpha(), label))
        return Alphabet(tuple(order))

    def shared_with(self, wanted: Alphabet) -> tuple[Alphabet, list[int]]:
        """The labels that this has too, in either case; and their columns, then the blank's."""
        shared: dict[int, str] = {}
        for spell in (str, str.lower, str.upper):
            for label in wanted.labels:
                if spell(label) in self.columns and label not in shared.values():
                    shared.setdefault(self.columns[spell(label)], label)
        columns = {label: column for column, label in shared.items()}
        labels = tuple(label for label in wanted.labels if label in columns)
        return Alphabet(labels), [*(columns[label] for label in labels), self.blank]
