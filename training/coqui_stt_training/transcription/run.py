"""Transcribes recordings one after another."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from coqui_stt_training.alignment.confidence import Calibration, word_evidence
from coqui_stt_training.alignment.emissions import Frames
from coqui_stt_training.alignment.forced_alignment import force_align
from coqui_stt_training.alignment.timestamps import Interval, time_words
from coqui_stt_training.alignment.transcript import Script
from coqui_stt_training.alignment.viterbi import Target
from coqui_stt_training.auditing.summary import without_control_characters
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError, SttError
from coqui_stt_training.base.files import atomic_writer
from coqui_stt_training.base.log import counted
from coqui_stt_training.config.recording_flags import TranscribeConfig
from coqui_stt_training.data.long_audio import AudioStream
from coqui_stt_training.decoding.decoders import Decoder
from coqui_stt_training.inference.segments import SegmentOutput, run_recording
from coqui_stt_training.models.spec import ModelSpec
from coqui_stt_training.transcription.formats import FORMATS, FORMATS_WITH_WORDS, Utterance
from coqui_stt_training.transcription.jobs import Job, output_format

if TYPE_CHECKING:
    from coqui_stt_training.inference.acoustic import AcousticModel

_MIN_PAUSE_SECONDS = 0.1


def run_jobs(
    jobs: Sequence[Job], acoustic: "AcousticModel", decoder: Decoder, config: TranscribeConfig
) -> None:
    """A bad recording costs only its own output, and makes the command fail at the end."""
    failures = 0
    for number, job in enumerate(jobs, 1):
        try:
            stream = AudioStream(job.source, acoustic.model.spec.sample_rate, config.audio_track)
            utterances = _utterances(stream, acoustic, decoder, config)
            with atomic_writer(job.output) as file:
                for text in FORMATS[output_format(config)](utterances):
                    file.write(text.encode())
        except DataError as error:
            if len(jobs) == 1:
                raise
            failures += 1
            log.error(without_control_characters(str(error)))
        else:
            log.plain(without_control_characters(f'[{number}]: "{job.source}" -> "{job.output}"'))
    if failures:
        raise SttError(
            f"{failures:,} of {counted(len(jobs), 'file')} failed, named above. Mend them and run "
            "this again without --force to do only those."
        )


def _utterances(
    stream: AudioStream, acoustic: "AcousticModel", decoder: Decoder, config: TranscribeConfig
) -> Iterator[Utterance]:
    spec, has_speech = acoustic.model.spec, False
    needs_words = output_format(config) in FORMATS_WITH_WORDS
    calibration = Calibration.stored_for(decoder.scorer, acoustic.calibration)
    for group in run_recording(acoustic, stream, stream.claimed_seconds, config):
        has_speech = True
        decoded = decoder.labels([output.probabilities for output in group])
        for output, labels in zip(group, decoded, strict=True):
            words = _timed_words(output, labels, spec) if needs_words else []
            if words and calibration:
                evidence = word_evidence(
                    output.probabilities, labels, spec.alphabet, decoder.scorer
                )
                pairs = zip(words, calibration(evidence).round(3).tolist(), strict=True)
                words = [word._replace(confidence=confidence) for word, confidence in pairs]
            start, end, _ = output.segment
            yield Utterance(start, end, spec.alphabet.decode(labels), words)
    if not has_speech:
        log.warn(
            f"{stream.path}: no speech was found. If there is some, raise its volume or lower "
            "--vad_aggressiveness."
        )


def _timed_words(output: SegmentOutput, labels: list[int], spec: ModelSpec) -> list[Interval]:
    """Aligning what was decoded gives the same kind of times whichever decoder wrote it."""
    frames = Frames.of([output], spec)
    ctc_path = force_align(frames, Target.exactly(labels))
    script = Script.from_labels(labels, spec.alphabet)
    timed = time_words(script, frames, ctc_path, spec.alphabet, _MIN_PAUSE_SECONDS)
    return [word.interval for word in timed]
