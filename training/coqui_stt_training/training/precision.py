"""Mixed precision: matrix products in float16, under a loss scale that adapts."""

import tensorflow as tf

from coqui_stt_training.base import log

# A scale of 1 means that scaling is off.
LOWEST_SCALE = 2.0
_FIRST_SCALE = 2.0**12
_STEPS_BETWEEN_RISES = 1000


def choose_precision(is_mixed: bool, stored_scale: float) -> tuple[tf.DType, float]:
    """The products' type and the first loss scale. Weights, CTC and Adam stay in float32."""
    if is_mixed and has_fast_float16():
        return tf.float16, stored_scale if stored_scale >= LOWEST_SCALE else _FIRST_SCALE
    if is_mixed:
        log.warn("--automatic_mixed_precision needs a GPU. Computing in float32.")
    return tf.float32, 1.0


def has_fast_float16() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def scale_after_success(scale: float, step: int) -> float:
    return 2 * scale if scale >= LOWEST_SCALE and step % _STEPS_BETWEEN_RISES == 0 else scale
