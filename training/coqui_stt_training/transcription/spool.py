"""A recording's utterances on disk, to be gone through once for each tier and format."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from coqui_stt_training.alignment.formats import word_tiers
from coqui_stt_training.alignment.timestamps import Interval
from coqui_stt_training.annotations.document import UTTERANCES, Annotation, Repeatable, Tier
from coqui_stt_training.transcription.formats import Utterance


@dataclass(frozen=True)
class Spool:
    """One pass must end before the next begins."""

    file: IO[bytes]

    def extend(self, utterances: Iterable[Utterance]) -> None:
        self.file.writelines(json.dumps(one).encode() + b"\n" for one in utterances)

    def __iter__(self) -> Iterator[Utterance]:
        self.file.seek(0)
        for start, end, transcript, words in map(json.loads, self.file):
            yield Utterance(start, end, transcript, [Interval(*word) for word in words])

    def tiers(self) -> list[Tier]:
        def said() -> Iterator[Annotation]:
            for start, end, text, _ in (one for one in self if one.words):
                yield Annotation(round(start, 3), round(end, 3), " ".join(text.split()))

        words = Repeatable(lambda: (word for one in self for word in one.words))
        return [Tier(UTTERANCES, Repeatable(said)), *word_tiers(UTTERANCES, words)]
