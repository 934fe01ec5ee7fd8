"""Runs a model over segments of audio, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coqui_stt_training.base.errors import SttError
from coqui_stt_training.base.progress import Progress
from coqui_stt_training.config.recording_flags import RecordingConfig
from coqui_stt_training.data.features import Floats
from coqui_stt_training.data.long_audio import AudioStream
from coqui_stt_training.inference.segments import Segment, split_at_pauses

if TYPE_CHECKING:
    from coqui_stt_training.inference.acoustic import AcousticModel

_SECONDS_WORTH_A_BAR = 300


class SegmentOutput(NamedTuple):
    segment: Segment
    probabilities: Floats


def run_recording(
    acoustic: "AcousticModel", stream: AudioStream, config: RecordingConfig
) -> Iterator[list[SegmentOutput]]:
    """The speech of a recording, in order and in groups of --batch_size."""
    segments = split_at_pauses(stream, stream.rate, config)
    total = round(stream.claimed_seconds)
    show = config.show_progressbar and total >= _SECONDS_WORTH_A_BAR
    with Progress("Recognising", total, show=show) as progress:
        while group := list(itertools.islice(segments, config.batch_size)):
            yield run_segments(acoustic, group, config)
            done = round(stream.seconds_read)
            progress.update(done, f"{done:,} of {total:,} s")


def run_segments(
    acoustic: "AcousticModel", segments: Iterable[Segment], config: RecordingConfig
) -> list[SegmentOutput]:
    """A segment that is too short for the model gets no frames."""
    spec = acoustic.model.spec
    nothing = np.zeros((0, spec.alphabet.size + 1), np.float32)
    outputs = [SegmentOutput(segment, nothing) for segment in segments]
    lengths = {n: len(one.segment.audio) for n, one in enumerate(outputs)}
    order = sorted((n for n in lengths if spec.output_frames(lengths[n])), key=lengths.__getitem__)
    limit = config.outlier_duration_ms * spec.sample_rate / 1000
    for is_outlier, indices in itertools.groupby(order, lambda n: lengths[n] > limit):
        size = config.outlier_batch_size if is_outlier else config.batch_size
        while batch := list(itertools.islice(indices, size)):
            features = (acoustic.model.front_end(outputs[n].segment.audio) for n in batch)
            for n, probabilities in zip(
                batch, acoustic.probabilities_of_batch(features), strict=True
            ):
                if not np.isfinite(probabilities).all():
                    raise SttError("The model's outputs are not finite. Use an earlier checkpoint.")
                outputs[n] = SegmentOutput(outputs[n].segment, probabilities)
    return outputs
