"""The model to export: its weights, its description, and what its checkpoint gives."""

from bisect import bisect_left
from functools import cached_property

import numpy as np

from coqui_stt_training.base.errors import CheckpointError
from coqui_stt_training.config.export_flags import ExportFlags
from coqui_stt_training.data.features import Floats
from coqui_stt_training.decoding.scorer import decoder_alphabet
from coqui_stt_training.exporting.card import is_placeholder
from coqui_stt_training.inference.acoustic import AcousticModel
from coqui_stt_training.nn.backends.graph.ops import GraphOps
from coqui_stt_training.nn.backends.graph.primitives import Value
from coqui_stt_training.nn.ops import Frames
from stt.acoustic.base import Description


class Source:
    def __init__(self, acoustic: AcousticModel, config: ExportFlags) -> None:
        self._acoustic = acoustic
        self.config = config
        self.spec = acoustic.model.spec
        model = acoustic.model
        self.weights = {name: np.asarray(model.variable(name).value()) for name in model.weights}
        for name, values in self.weights.items():
            if not np.isfinite(values).all():
                raise CheckpointError(
                    f"The checkpoint's {name} is not finite. Export an earlier checkpoint."
                )

    @cached_property
    def description(self) -> Description:
        spec, language = self.spec, self.config.export_language
        return Description(
            labels=decoder_alphabet(spec.alphabet).labels,
            sample_rate=spec.sample_rate,
            hop_samples=round(spec.frame_seconds * spec.sample_rate),
            min_samples=bisect_left(range(1 << 30), 1, key=spec.output_frames),
            beam_width=self.config.export_beam_width,
            language="" if is_placeholder(language) else language,
            open_vocabulary=spec.is_open_by_default,
        )

    def write_network(self, audio: Value) -> Value:
        """From [samples] to [frames, classes] probabilities."""
        ops = GraphOps(audio.graph, self.weights)
        features = self.spec.features(ops, Frames(audio.graph.reshape(audio, [-1, 1]), 1))
        return self.write_on_features(ops, features.values)

    def write_on_features(self, ops: GraphOps, features: Value) -> Value:
        logits: Value = self.spec.network(
            ops, Frames(features, self.spec.front_end.width)
        ).final.values
        return logits.apply("softmax")

    def probabilities(self, audio: Floats) -> Floats:
        """As the trainer's own network computes them."""
        return self._acoustic.probabilities(self._acoustic.model.front_end(audio))
