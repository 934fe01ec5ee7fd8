"""What an annotation file holds, whichever program wrote it. Times are in seconds."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

UTTERANCES, WORDS, CONFIDENCE, CHARACTERS = "utterances", "words", "confidence", "characters"
"""The tiers that we write."""

T = TypeVar("T")
TierKind = Literal["intervals", "points", "association", "subdivision"]
"""The last two have a parent: one annotation for each of the parent's, or parts of each."""


@dataclass(frozen=True)
class Repeatable(Generic[T]):
    """For a tier that is too long to hold: each pass makes its annotations anew."""

    start: Callable[[], Iterator[T]]

    def __iter__(self) -> Iterator[T]:
        return self.start()


class Annotation(NamedTuple):
    start: float
    end: float
    text: str
    id: str = ""
    """ELAN's. For an annotation that is still missing from an association, its parent's."""


@dataclass(frozen=True)
class Tier:
    name: str
    annotations: Iterable[Annotation]
    """In order of time. They can be gone through more than once."""
    kind: TierKind = "intervals"
    parent: str = ""
    participant: str = ""
    has_vocabulary: bool = False
    """Whether its texts are picked from a list, and so are no transcripts."""

    @property
    def written(self) -> list[Annotation]:
        return [one for one in self.annotations if one.text.strip()]


class Media(NamedTuple):
    paths: tuple[str, ...]
    """Where the file says that it is, relative to itself or not."""
    offset: float = 0.0
    """The time in the recording at which the annotations' clock starts."""


@dataclass(frozen=True)
class Document:
    path: Path
    tiers: list[Tier]
    media: tuple[Media, ...] = ()
    start: float = 0.0
    end: float | None = None
    """Of the recording, if the format states it."""

    def tier(self, name: str) -> Tier | None:
        return next((tier for tier in self.tiers if tier.name == name), None)

    def model_labelled(self, tier: Tier) -> set[Annotation]:
        """Those that still say just what the tier of words does, which a model wrote with them."""
        words = self.tier(companion(tier.name, WORDS))
        is_aligned_text = self.tier(companion(tier.name, CHARACTERS)) is not None
        if not words or is_aligned_text or not self.tier(companion(tier.name, CONFIDENCE)):
            return set()
        spoken, unchanged = words.written, set()
        middles = [(word.start + word.end) / 2 for word in spoken]
        for one in tier.written:
            within = spoken[bisect_left(middles, one.start) : bisect_left(middles, one.end)]
            if "".join(word.text for word in within) == "".join(one.text.split()):
                unchanged.add(one)
        return unchanged


def companion(tier: str, kind: str) -> str:
    """The name of the tier that has the words of `tier`, or their confidences."""
    return kind if tier == UTTERANCES else f"{tier} {kind}"
