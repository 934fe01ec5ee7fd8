"""A model's transcripts of unlabelled clips, and the choice of those to train on."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coqui_stt_training.alignment.confidence import Calibration, word_evidence
from coqui_stt_training.alignment.transcript import Speller
from coqui_stt_training.data.batch import Example
from coqui_stt_training.data.batching import consecutive_batches
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.data.sample import Dataset, Sample
from coqui_stt_training.decoding.decoders import Decoder
from coqui_stt_training.inference.acoustic import AcousticModel
from coqui_stt_training.inference.examples import frames_needed
from coqui_stt_training.models.spec import ModelSpec

_CLIPS_AT_ONCE = 8
# Of the labelled speech's characters a second. A model that is trained on its own deletions
# deletes more in each round.
_SLOWEST_RATE = 1 / 3


class Label(NamedTuple):
    clip: str
    """A `Sample.id`."""
    transcript: str
    confidence: float
    """The mean chance that a word of it is right."""


def label_clips(
    acoustic: AcousticModel,
    decoder: Decoder,
    calibration: Calibration,
    clips: Dataset,
    loader: Loader,
    between_batches: Callable[[], None] = lambda: None,
) -> Iterator[Label]:
    def example(sample: Sample, _index: int) -> Example:
        return Example(sample, acoustic.features(sample), ())

    by_length = np.argsort(clips.seconds, kind="stable")
    plan = (by_length[batch] for batch in consecutive_batches(len(clips), _CLIPS_AT_ONCE))
    for batch in filter(None, loader.load(clips, plan, example)):
        between_batches()
        outputs = acoustic.probabilities_of_batch(clip.features for clip in batch)
        for clip, output, labels in zip(batch, outputs, decoder.labels(outputs), strict=True):
            words = calibration(word_evidence(output, labels, decoder.alphabet, decoder.scorer))
            confidence = round(float(words.mean()), 4) if len(words) else 0.0
            yield Label(clip.sample.id, " ".join(decoder.text(labels).split()), confidence)


def choose_labels(
    labels: Sequence[Label], clips: Dataset, labelled: Dataset, spec: ModelSpec, share: float
) -> list[Label]:
    """The most confident `share` of those that `spec` can learn, as its alphabet spells them."""
    alphabet, speller = spec.alphabet, Speller(spec.alphabet)
    seconds = dict(zip((clip.id for clip in clips.samples), clips.seconds, strict=True))
    rate = sum(len(clip.transcript) for clip in labelled.samples) / labelled.seconds.sum()
    usable = []
    for clip, text, confidence in (label for label in labels if label.clip in seconds):
        if alphabet.unknown_characters(text):  # A teacher has its own case and punctuation.
            text = alphabet.word_separator.join(word for word, _ in speller.split(text))
        if alphabet.unknown_characters(text) or len(text) < _SLOWEST_RATE * rate * seconds[clip]:
            continue
        # A frame less, in case the duration is rounded up.
        frames = spec.output_frames(int(seconds[clip] * spec.sample_rate)) - 1
        if frames_needed(alphabet.encode(text)) <= frames:
            usable.append(Label(clip, text, confidence))
    usable.sort(key=lambda label: (-label.confidence, label.clip))
    return usable[: math.ceil(share * len(usable))]
