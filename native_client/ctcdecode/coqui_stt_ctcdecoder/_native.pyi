from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

__version__: str

class FormatError(ValueError): ...

def word_hash(word: bytes) -> int: ...

class LanguageModel:
    @property
    def order(self) -> int: ...
    def knows(self, word: bytes, /) -> bool: ...
    def log_probability(self, units: Sequence[bytes], from_sentence_start: bool, /) -> float: ...

class TrieModel(LanguageModel):
    def __init__(self, file: memoryview, /) -> None: ...
    @property
    def end_offset(self) -> int: ...

class CallbackModel(LanguageModel):
    def __init__(
        self, order: int, find: Callable[[bytes], int], score: Callable[[list[int]], float], /
    ) -> None: ...

class Lexicon:
    def __init__(self, states: memoryview, arcs: memoryview, start: int, /) -> None: ...
    @property
    def highest_symbol(self) -> int: ...
    def sample(self, walks: int, /) -> list[list[int]]: ...

def build_lexicon(entries: Sequence[Sequence[int]], /) -> tuple[bytes, bytes]: ...

class SpellingModel:
    def __init__(self, lexicon: Lexicon, order: int, symbol_count: int, /) -> None: ...

class PhraseMatcher:
    def __init__(self, boosts: Mapping[bytes, float], /) -> None: ...

class Settings:
    def __init__(
        self,
        *,
        labels: Sequence[tuple[bytes, int]],
        blank: int,
        beam_size: int,
        beam_threshold: float,
        smallest_beam: int,
        cutoff_prob: float,
        cutoff_top_n: int,
        sum_alignments: bool,
        lexicon: Lexicon | None,
        language_model: LanguageModel | None,
        character_units: bool,
        alpha: float,
        beta: float,
        space_score: float,
        hot_words: Mapping[bytes, float],
        phrases: PhraseMatcher | None,
        spelling: SpellingModel | None,
        spelling_weight: float,
        unknown_penalty: float,
    ) -> None: ...

class Result:
    @property
    def confidence(self) -> float: ...
    @property
    def acoustic_score(self) -> float: ...
    @property
    def tokens(self) -> list[int]: ...
    @property
    def timesteps(self) -> list[int]: ...

class Stream:
    def __init__(self, settings: Settings) -> None: ...
    def advance(self, probabilities: NDArray[np.float32], /) -> None: ...
    def results(self, count: int, /) -> list[Result]: ...

def decode(
    settings: Settings,
    utterances: Sequence[NDArray[np.float32]],
    result_count: int,
    thread_count: int,
) -> list[list[Result]]: ...
