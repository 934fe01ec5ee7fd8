"""wav2vec 2.0's sizes, which come from a pretrained model, and its recipe for fine-tuning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from coqui_stt_training.config.data_flags import BatchFlags
from coqui_stt_training.config.model_flags import ModelFlags
from coqui_stt_training.data.features import Floats, FrontEnd
from coqui_stt_training.models.spec import Compiler, ModelSpec
from coqui_stt_training.models.wav2vec2 import network
from coqui_stt_training.models.wav2vec2.features import FeatureEncoder, feature_encoder, load
from coqui_stt_training.models.wav2vec2.huggingface import Wav2Vec2Layout
from coqui_stt_training.nn.ops import Frames, Logits, Ops


@dataclass(frozen=True)
class Wav2Vec2Spec(ModelSpec):
    model_type = "wav2vec2"
    geometry = ("encoder_layers", "audio_sample_rate", "feature_win_len", "feature_win_step")
    own_flags = ("encoder_layers",)
    stored_names: ClassVar = {"conv_kernels": "conv_taps", "position_kernel": "position_taps"}
    huggingface = Wav2Vec2Layout()

    encoder_layers: int
    width: int
    heads: int
    inner: int
    conv_channels: tuple[int, ...]
    conv_kernels: tuple[int, ...]
    conv_strides: tuple[int, ...]
    conv_bias: bool
    conv_layer_norm: bool
    """Each convolution is normalised within a frame. If not, only the first is, over time."""
    norm_first: bool
    norm_epsilon: float
    position_kernel: int
    position_groups: int
    adapter_width: int
    """MMS has a small residual layer after each block. 0 for none."""
    normalizes_audio: bool

    @classmethod
    def settings_from(cls, config: ModelFlags) -> dict[str, Any]:
        """--encoder_layers 0 asks for all that there are, and so is left to the checkpoint."""
        return {name: value for name in cls.geometry if (value := getattr(config, name))}

    def recipe(self, config: BatchFlags) -> dict[str, object]:
        by_count = config.is_set("train_batch_size")
        return {
            **({"shuffle_batches": True} if by_count else {"batch_seconds": 16}),
            "dev_batch_size": 8,
            "learning_rate": 1e-4,
            "lr_schedule": "cosine",
            "warmup_steps": 500,
            "beta2": 0.98,
            "grad_clip_norm": 100.0,
            "time_mask_share": 0.1,
            "memory_cache_mb": 2048,
            "max_to_keep": 2,
        }

    @property
    def front_end(self) -> FeatureEncoder:
        frames = self.feature_win_len, self.feature_win_step
        return FeatureEncoder(self.audio_sample_rate, *frames, self.conv_channels[-1])

    def features(self, ops: Ops, audio: Frames) -> Frames:
        return feature_encoder(ops, audio, self)

    def loaded_front_end(self, weights: Mapping[str, Floats], compiler: Compiler) -> FrontEnd:
        return load(self, weights, compiler)

    def network(self, ops: Ops, features: Frames) -> Logits:
        return network.wav2vec2(ops, features, self)

    def initial_weight(self, name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        values = super().initial_weight(name, shape, rng)
        # New labels start out with little say, beside any that were kept.
        values /= 4 if name == "output/weights" else 1
        return values
