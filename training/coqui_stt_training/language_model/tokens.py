"""Splits a line into the units of a language model, as an acoustic model would write them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import chain

from coqui_stt_training.text.alphabet import Alphabet
from coqui_stt_training.text.cleaning import Cleaning, lower, upper
from coqui_stt_training.text.unicode import canonical

_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
# Stands for a `<unk>` in the text: a word, but not one that can be written.
_MASKED_WORD = "<masked>"
_MARKER_UNITS = {"<s>": (), "</s>": (), "<unk>": (_MASKED_WORD,), "<UNK>": (_MASKED_WORD,)}


class Tokeniser(ABC):
    unit_name = "word"

    @abstractmethod
    def split(self, line: str) -> Iterable[str]: ...

    def can_write(self, unit: str) -> bool:
        return unit != _MASKED_WORD


class LowercaseWords(Tokeniser):
    """What Coqui STT's generate_lm.py does, knowing no alphabet."""

    def split(self, line: str) -> Iterable[str]:
        words = line.lower().replace("\0", " ").split()
        return chain.from_iterable(_MARKER_UNITS.get(word, (word,)) for word in words)


class Characters(Tokeniser):
    """For bytes output mode. The space is a unit like any other."""

    unit_name = "character"

    def split(self, line: str) -> Iterable[str]:
        words = line.replace("\0", " ").split()
        return " ".join(word for word in words if word not in _MARKER_UNITS)


class AlphabetWords(Tokeniser):
    """Words cleaned as the importers clean them, and in the alphabet's case and spelling.

    The alphabet's marks and capitals stay: anywhere, or if `keep` is given, only those of `keep`
    and those within words. A word that cannot be written keeps its place, so that its neighbours
    do not meet.
    """

    def __init__(self, alphabet: Alphabet, locale: str = "", keep: str | None = None) -> None:
        self._alphabet = alphabet
        self._cleaning = Cleaning(locale, canonical(" ".join(alphabet.labels)), strict=False)
        self._importer = None if keep is None else Cleaning(locale, keep, True, strict=False)
        lacking = (mark for mark in "'·\u200c\u200d" if not self.can_write(mark))
        self._without_lacking = dict.fromkeys(map(ord, lacking))
        self._units: dict[str, tuple[str, ...]] = dict(_MARKER_UNITS)

    def split(self, line: str) -> Iterable[str]:
        known = self._units
        words = self._cleaning.unquoted(line).replace("\0", " ").split()
        return chain.from_iterable(known.get(word) or self._learn(word) for word in words)

    def can_write(self, unit: str) -> bool:
        is_word = unit != _MASKED_WORD and unit not in _MARKER_UNITS
        return is_word and not self._alphabet.unknown_characters(unit)

    def respell(self, word: str) -> str | None:
        """`word` as the model writes it, in another case if need be. None if it cannot."""
        locale = self._cleaning.locale
        for form in (word, word.translate(_APOSTROPHES)):
            for cased in (form, lower(form, locale), upper(form, locale)):
                if self.can_write(cased):
                    return self._alphabet.spell(cased)
        return None

    def _learn(self, word: str) -> tuple[str, ...]:
        if word not in self._units:
            text = self._importer.clean(word) if self._importer else word
            pieces = (text if self.can_write(text) else self._cleaning.clean(text)).split()
            self._units[word] = tuple(filter(None, map(self._unit, pieces)))
        return self._units[word]

    def _unit(self, piece: str) -> str:
        if piece[0] == piece[-1] == "'":  # quotation marks
            piece = piece.strip("'")
        piece = self.respell(piece) or piece.translate(self._without_lacking)
        return _MASKED_WORD if piece in _MARKER_UNITS else self.respell(piece) or piece
