"""w2v-BERT's sizes, which come from a pretrained model."""

from dataclasses import dataclass

from coqui_stt_training.models.encoder import EncoderSpec
from coqui_stt_training.models.w2v_bert import network
from coqui_stt_training.models.w2v_bert.features import KaldiFbank
from coqui_stt_training.models.w2v_bert.huggingface import W2vBertLayout
from coqui_stt_training.nn.ops import Frames, Ops


@dataclass(frozen=True)
class W2vBertSpec(EncoderSpec):
    model_type = "w2v_bert"
    huggingface = W2vBertLayout()
    useful_depth = 2 / 3

    heads: int
    inner: int
    kernel_size: int
    left_distance: int
    right_distance: int
    norm_epsilon: float
    mel_bands: int
    stacked_frames: int
    adapter_layers: int
    """Fine-tuned models often have one after the encoder. Each lowers the frame rate."""
    adapter_kernel_size: int
    adapter_stride: int

    @property
    def input_front_end(self) -> KaldiFbank:
        frames = self.feature_win_len, self.feature_win_step
        return KaldiFbank(self.audio_sample_rate, *frames, self.mel_bands)

    def embed(self, ops: Ops, features: Frames) -> Frames:
        x = ops.layer_norm(
            ops.stack(features, self.stacked_frames), "input/norm", self.norm_epsilon
        )
        return ops.linear(x, "input/projection", self.width, dropout=True)

    def block(self, ops: Ops, x: Frames, name: str) -> Frames:
        return network.block(ops, x, name, self)

    def top(self, ops: Ops, x: Frames) -> Frames:
        for number in range(self.adapter_layers):
            x = network.adapter(ops, x, f"adapter_{number}", self)
        return x
