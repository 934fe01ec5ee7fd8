"""Parakeet's sizes, which come from a pretrained model."""

from dataclasses import dataclass

from coqui_stt_training.models.encoder import EncoderSpec
from coqui_stt_training.models.parakeet import network
from coqui_stt_training.models.parakeet.features import NemoLogMel
from coqui_stt_training.models.parakeet.huggingface import ParakeetLayout
from coqui_stt_training.nn.ops import Frames, Ops


@dataclass(frozen=True)
class ParakeetSpec(EncoderSpec):
    # At 80 ms a frame, one clip has too few to repay reading the weights.
    test_batch_size = 8
    model_type = "parakeet"
    huggingface = ParakeetLayout()

    heads: int
    inner: int
    kernel_size: int
    mel_bands: int
    subsampling_channels: int
    scales_input: bool
    linear_bias: bool
    convolution_bias: bool

    @property
    def input_front_end(self) -> NemoLogMel:
        frames = self.feature_win_len, self.feature_win_step
        return NemoLogMel(self.audio_sample_rate, *frames, self.mel_bands)

    def embed(self, ops: Ops, features: Frames) -> Frames:
        return network.subsample(ops, features, self)

    def block(self, ops: Ops, x: Frames, name: str) -> Frames:
        return network.block(ops, x, name, self)
