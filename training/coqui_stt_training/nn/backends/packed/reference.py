"""The reference implementation, in plain TensorFlow. A GPU runs it, and the kernels match it."""

import itertools
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from coqui_stt_training.nn.backends.packed.clips import Clips
from coqui_stt_training.nn.backends.packed.convolution import convolve
from coqui_stt_training.nn.ops import Activation, Frames, Ops, Tensor, Window


class ReferenceOps(Ops):
    """For one pass, inside a `tf.function`. Values are [frames of all clips, width]."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        dropout: Mapping[str, float] | None = None,
        product_type: tf.DType = tf.float32,
    ) -> None:
        """With `dropout` it trains. `product_type` is that of matrix products: mixed precision."""
        super().__init__(weights, dropout or {})
        self.is_training = dropout is not None
        self._product_type = product_type
        self._dropout_sites = itertools.count()

    def _time_after(self, time: Clips, window: Window) -> Clips:
        return time.after(window)

    def _product(self, left: Tensor, right: Tensor, **options: bool) -> Tensor:
        factors = (tf.cast(factor, self._product_type) for factor in (left, right))
        return tf.cast(tf.matmul(*factors, **options), tf.float32)

    def _linear(
        self,
        x: Frames,
        weights: Tensor,
        bias: Tensor | None,
        context: int,
        activation: Activation | None,
        ceiling: float,
        rate: float,
    ) -> Tensor:
        inputs = x.time.windows(x.values, Window.centred(2 * context + 1)) if context else x.values
        if activation == "relu":
            return self._clipped_relu(inputs, weights, bias, ceiling, x.time, rate)
        return self._finish(self._product(inputs, weights), bias, activation, x.time, rate)

    def _clipped_relu(
        self, inputs: Tensor, weights: Tensor, bias: Tensor, top: float, time: Clips, rate: float
    ) -> Tensor:
        sums = self._finish(self._product(inputs, weights), bias, None, time, 0.0)
        return self._drop(tf.minimum(tf.nn.relu(sums), top), time, rate)

    def _finish(
        self, sums: Tensor, bias: Tensor, activation: Activation | None, time: Clips, rate: float
    ) -> Tensor:
        """dropout(activation(sums + bias))"""
        values = sums if bias is None else tf.nn.bias_add(sums, bias)
        if activation == "swish":
            values *= tf.sigmoid(values)
        elif activation:
            values = getattr(tf.nn, activation)(values)
        return self._drop(values, time, rate) if activation or rate else values

    def _activate(self, x: Frames, kind: Activation) -> Tensor:
        return self._finish(x.values, None, kind, x.time, 0.0)

    def _dropout(self, x: Frames, rate: float) -> Tensor:
        return self._drop(x.values, x.time, rate)

    def _drop(self, values: Tensor, time: Clips, rate: float) -> Tensor:
        """A hash of the frame's key, the column and the site, as in kernels/src/activation.inc."""
        site = next(self._dropout_sites)
        if not rate:
            return values
        key = tf.cast(time.dropout_keys, tf.uint32)[:, None]
        columns = np.arange(values.shape[1], dtype=np.uint32) + np.uint32(site * 0x10001)
        bits = key + columns * np.uint32(0x9E3779B1)
        bits = tf.bitwise.bitwise_xor(_folded(bits, 16) * np.uint32(0x85EBCA6B), key)
        bits = _folded(_folded(bits, 13) * np.uint32(0xC2B2AE35), 16)
        draws = tf.cast(tf.bitwise.right_shift(bits, 8), tf.int32)
        return tf.where(draws < int(np.float32(rate) * 2**24), 0.0, values / (1 - rate))

    def _fill_masked(self, x: Frames, vector: Tensor, features: Frames) -> Tensor:
        if not self.is_training:
            return x.values
        return tf.where(tf.reduce_all(features.values == 0, 1, keepdims=True), vector, x.values)

    def _layer_norm(self, x: Frames, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
        centred = x.values - tf.reduce_mean(x.values, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + epsilon) * gamma + beta

    def _standardize_over_time(self, x: Frames, epsilon: float) -> Tensor:
        clip = x.time.positions[:, 0]
        centred = x.values - tf.gather(tf.math.segment_mean(x.values, clip), clip)
        variance = tf.math.segment_mean(tf.square(centred), clip)
        return centred * tf.gather(tf.math.rsqrt(variance + epsilon), clip)

    def _attention(self, x: Frames, heads: int, table: Tensor | None) -> Tensor:
        padded, width = x.time.unpack(x.values), x.width // 3
        clips, frames = tf.shape(padded)[0], tf.shape(padded)[1]
        by_head = tf.reshape(padded, [clips, frames, 3 * heads, width // heads])
        queries, keys, contents = tf.split(tf.transpose(by_head, [0, 2, 1, 3]), 3, axis=1)
        scores = self._product(queries * (width // heads) ** -0.5, keys, transpose_b=True)
        if table is not None:
            most, times = table.shape[1] // 2, tf.range(frames)
            distances = tf.clip_by_value(times - times[:, None], -most, most)
            scores += tf.gather(table, distances + most, axis=1)
        scores = tf.where(tf.sequence_mask(x.time.lengths, frames)[:, None, None], scores, -1e4)
        mixed = tf.transpose(self._product(tf.nn.softmax(scores), contents), [0, 2, 1, 3])
        return x.time.pack(tf.reshape(mixed, [clips, frames, width]))

    def _convolution(
        self, x: Frames, kernel: Tensor, bias: Tensor, window: Window, activation: Activation | None
    ) -> Tensor:
        time = x.time.after(window)
        if x.width == 1:
            sums = self._product(x.time.windows(x.values, window), kernel[:, 0])
        else:
            sums = time.pack(convolve(x.time.padded(x.values, window), kernel, window.stride))
        return self._finish(sums, bias, activation, time, 0.0)

    def _gated_convolution(self, x: Frames, kernel: Tensor) -> Tensor:
        signal, gate = tf.split(x.values, 2, axis=1)
        padded = x.time.unpack(signal * tf.sigmoid(gate))[:, None]
        filtered = tf.nn.depthwise_conv2d(padded, kernel[None, :, :, None], [1, 1, 1, 1], "SAME")
        return x.time.pack(filtered[:, 0])

    def _patches(self, x: Frames, weights: Tensor, bias: Tensor, window: Window) -> Tensor:
        half = weights.shape[0] // window.size // 2
        halves, time = x.width // half, x.time.after(window)
        frames = tf.reshape(x.time.windows(x.values, window), [-1, window.size, halves, half])
        frames = tf.reshape(tf.transpose(frames, [0, 2, 1, 3]), [-1, halves, window.size * half])
        patches = tf.reshape(tf.concat([frames[:, :-1], frames[:, 1:]], 2), [-1, weights.shape[0]])
        values = self._finish(self._product(patches, weights), bias, "swish", time, 0.0)
        return tf.reshape(values, [-1, (halves - 1) * weights.shape[1]])

    def _lstm(self, x: Frames, kernel: Tensor, bias: Tensor) -> Tensor:
        """Through Keras, which runs it on cuDNN when there is a GPU."""

        def in_keras_order(weights: Tensor) -> Tensor:
            admit, candidate, keep, show = tf.split(tf.cast(weights, self._product_type), 4, -1)
            return tf.concat([admit, keep, candidate, show], axis=-1)

        layer = _keras_lstm(x.width, self._product_type.name)
        weights = [*tf.split(in_keras_order(kernel), 2), in_keras_order(bias)]
        untrained = [variable.value for variable in layer.non_trainable_variables]
        # No mask: padding follows a clip, so it cannot reach it, and cuDNN fails on empty rows.
        hidden, _ = layer.stateless_call(weights, untrained, x.time.unpack(x.values))
        return x.time.pack(tf.cast(hidden, tf.float32))


def _folded(bits: Tensor, shift: int) -> Tensor:
    return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift))


@cache
def _keras_lstm(units: int, dtype: str) -> Any:
    with tf.init_scope():
        layer = tf.keras.layers.LSTM(
            units, return_sequences=True, recurrent_initializer="zeros", dtype=dtype
        )
        layer.build((None, None, units))
    return layer
