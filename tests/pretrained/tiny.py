"""The tiny random models that make_models.py wrote. Each folder is a --pretrained_model."""

from pathlib import Path

import numpy as np

from coqui_stt_training.hub.reading import Pretrained

BASE, LARGE, HEADLESS = (
    Path(__file__).with_name("data") / n for n in ("base", "large", "headless")
)
AUDIO = np.random.default_rng(0).normal(0.05, 0.1, 24123).astype(np.float32)
"""What transformers was given."""


def spec(folder):
    model = Pretrained(str(folder))
    checkpoint = model.as_checkpoint(model.vocabulary.alphabet)
    return checkpoint.spec_class(checkpoint.alphabet, **checkpoint.settings)
