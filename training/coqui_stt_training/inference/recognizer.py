"""Opens a model once, to run it many times."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.config.device_flags import DeviceFlags
from coqui_stt_training.decoding.confidence import Calibration, read_calibration
from coqui_stt_training.decoding.decoders import open_decoder
from coqui_stt_training.decoding.own_scorer import own_scorer
from coqui_stt_training.decoding.settings import Decoding
from coqui_stt_training.inference.exported import ExportedModel
from coqui_stt_training.inference.long_form import run_clip
from coqui_stt_training.manifests.clip_audio import read_audio_file
from coqui_stt_training.nn.runtime import start_tensorflow
from coqui_stt_training.planning.model import ModelChoice
from coqui_stt_training.planning.named_model import ExportSpec
from coqui_stt_training.voices.file import read_voices
from coqui_stt_training.voices.prints import Voices

if TYPE_CHECKING:
    from coqui_stt_training.inference.acoustic import AcousticModel

Acoustic: TypeAlias = "AcousticModel | ExportedModel"


def own_scorer_of(choice: ModelChoice) -> str:
    """Return the path of the scorer that came with a trained or exported model, or ""."""
    if isinstance(choice.spec, ExportSpec):
        return choice.spec.export.scorer_path
    source = choice.checkpoint
    return own_scorer(source.prefix.parent) if source and not source.is_published else ""


class Recognizer:
    """A checkpoint, a hub model or an export, with its decoder, text rules and word confidences.

    The constructor opens the scorer and the word lists, so a fault in them is reported before
    TensorFlow loads. TensorFlow and a checkpoint's weights load when `acoustic` is first used.

        recognizer = Recognizer(model_to_run(config), Decoding.from_flags(config), config)
        text = recognizer.transcribe_file("clip.wav")
    """

    def __init__(self, choice: ModelChoice, decoding: Decoding, devices: DeviceFlags) -> None:
        """A beam search uses the model's own scorer unless `decoding` names or declines one."""
        self.choice, self.spec, self._devices = choice, choice.spec, devices
        self.rules = choice.text_rules
        source = choice.checkpoint
        hub_folder = str(source.prefix) if source and source.is_published else ""
        if decoding.beam_width > 1 and not decoding.scorer_path:
            decoding = replace(decoding, scorer_path=own_scorer_of(choice))
        alphabet, is_open = self.spec.alphabet, self.spec.is_open_by_default
        self.decoder = open_decoder(decoding, alphabet, is_open, hub_folder, self.rules)

    @cached_property
    def acoustic(self) -> Acoustic:
        """What turns audio into probabilities."""
        return ExportedModel(self.spec) if isinstance(self.spec, ExportSpec) else self.network

    @cached_property
    def network(self) -> "AcousticModel":
        """The model in TensorFlow, for work that an export cannot do."""
        if isinstance(self.spec, ExportSpec):
            self.spec.refuse()
        start_tensorflow(self._devices)
        from coqui_stt_training.inference.acoustic import AcousticModel
        from coqui_stt_training.inference.loading import load_model

        if self.choice.checkpoint:
            self.choice.checkpoint.announce()
        precision = self._devices.frozen_precision
        return AcousticModel(load_model(self.choice, frozen_precision=precision))

    @cached_property
    def calibration(self) -> Calibration | None:
        """The calibration of word confidences: the scorer's, or else the model's, or None."""
        scorer, source = self.decoder.scorer, self.choice.checkpoint
        weights = scorer.tuning.calibration if scorer else ()
        if not weights and isinstance(self.spec, ExportSpec):
            weights = self.spec.export.description.calibration
        elif not weights and source and not source.is_published:
            weights = read_calibration(source.prefix.parent, self.network.model)
        return Calibration.if_complete(weights)

    @cached_property
    def voices(self) -> Voices | None:
        """The prints of the speakers whom training named, or None. An export has none."""
        source = self.choice.checkpoint
        return read_voices(self.spec, source) if source and not source.is_published else None

    def transcribe_file(self, path: str | Path, show_progress: bool = False) -> str:
        """Return the text of a clip. One of up to a minute is not cut at its pauses."""
        audio = read_audio_file(path, self.spec.sample_rate)
        if not self.spec.output_frames(len(audio)):
            raise DataError(f"{path} is shorter than one frame of the model. Give a longer clip.")
        texts = []
        for group in run_clip(self.acoustic, audio, show_progress):
            texts += self.decoder([window.probabilities for window in group])
        if not texts:
            log.warn("No speech was found in the recording.")
        return self.decoder.join(list(map(self.rules.written, texts)))
