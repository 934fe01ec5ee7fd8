"""From a model's outputs to the scores of a set."""

from collections.abc import Sequence

import numpy as np

from coqui_stt_training.base.errors import AuditRefused
from coqui_stt_training.decoding.decoders import Decoder
from coqui_stt_training.evaluation.results import SampleResult, SetResult
from coqui_stt_training.inference.examples import ModelOutput


def decode_and_score(outputs: Sequence[ModelOutput], decoder: Decoder) -> list[SampleResult]:
    clips = [np.split(output.probabilities, output.window_starts) for output in outputs]
    texts = iter(decoder([window for windows in clips for window in windows]))
    return [
        SampleResult.of(
            output.sample.id,
            output.reference,
            decoder.join([next(texts) for _ in windows]),
            output.loss,
            decoder.alphabet.tags,
        )
        for output, windows in zip(outputs, clips, strict=True)
    ]


def set_result(name: str, samples: Sequence[SampleResult]) -> SetResult:
    if not samples:
        raise AuditRefused(f"Every row of {name} was skipped. Mend the rows named above.")
    return SetResult(name, samples)
