"""The operations for one clip, in a graph's primitives. Values are [frames, width]."""

import math
from collections.abc import Mapping

import numpy as np

from coqui_stt_training.data.features import Floats, FrontEnd, Spectral, periodic_hann
from coqui_stt_training.nn.backends.graph.primitives import Graph, Value
from coqui_stt_training.nn.ops import Activation, Frames, Ops, Window


class GraphOps(Ops):
    def __init__(self, graph: Graph, weights: Mapping[str, Floats]) -> None:
        super().__init__(weights)
        self.graph = graph
        self._distances: dict[tuple[object, int], Value] = {}

    def spectral_features(self, audio: Frames, front_end: FrontEnd) -> Frames:
        """The windowed Fourier transform is one strided convolution, which every runtime has."""
        assert isinstance(front_end, Spectral)
        window = Window(front_end.window_samples, front_end.hop_samples)
        waves = np.fft.rfft(np.diag(periodic_hann(window.size)), front_end.fft_size)
        kernel = np.concatenate([waves.real, waves.imag], axis=1).astype(np.float32)
        spectrum = self._convolution(audio, kernel[:, None], None, window, None)
        real, imaginary = self.graph.split(spectrum * spectrum, 2, 1)
        return Frames(front_end.define(real + imaginary, _GraphMath()), front_end.width)

    def _time_after(self, time: object, window: Window) -> object:
        return time, window

    def _linear(
        self,
        x: Frames,
        weights: Floats,
        bias: Floats | None,
        context: int,
        activation: Activation | None,
        ceiling: float,
        rate: float,
    ) -> Value:
        if context:
            kernel = weights.reshape(2 * context + 1, x.width, -1)
            sums = self._convolution(x, kernel, bias, Window.centred(len(kernel)), None)
        else:
            sums = self.graph.dense(x.values, weights, bias)
        values = _activated(sums, activation)
        return values.combine("minimum", ceiling) if ceiling < math.inf else values

    def _activate(self, x: Frames, kind: Activation) -> Value:
        return _activated(x.values, kind)

    def _layer_norm(self, x: Frames, gamma: Floats, beta: Floats, epsilon: float) -> Value:
        return _standardized(x.values, 1, epsilon) * gamma + beta

    def _standardize_over_time(self, x: Frames, epsilon: float) -> Value:
        return _standardized(x.values, 0, epsilon)

    def _attention(self, x: Frames, heads: int, table: Floats | None) -> Value:
        graph, depth = self.graph, x.width // 3 // heads
        parts = [graph.reshape(part, [-1, heads, depth]) for part in graph.split(x.values, 3, 1)]
        queries, keys, contents = map(graph.transpose, parts, ([1, 0, 2], [1, 2, 0], [1, 0, 2]))
        scores = (queries * depth**-0.5) @ keys
        if table is not None:
            scores += graph.columns(table, self._relative_positions(x, table.shape[1] // 2))
        mixed = scores.apply("softmax") @ contents
        return graph.reshape(graph.transpose(mixed, [1, 0, 2]), [-1, x.width // 3])

    def _relative_positions(self, x: Frames, most: int) -> Value:
        """[frames, frames], counted from -`most`. Layers of one frame rate share them."""
        if (x.time, most) not in self._distances:
            times = self.graph.running_sum(self.graph.mean(x.values, 1) * 0 + 1)
            distances = (self.graph.reshape(times, [1, -1]) - times).combine("maximum", -most)
            self._distances[x.time, most] = distances.combine("minimum", most) + most
        return self._distances[x.time, most]

    def _convolution(
        self,
        x: Frames,
        kernel: Floats,
        bias: Floats | None,
        window: Window,
        activation: Activation | None,
    ) -> Value:
        graph, (_, channels, outputs) = self.graph, kernel.shape
        image = graph.reshape(self._padded(x, window), [1, 1, -1, x.width])
        offsets = np.zeros(outputs, np.float32) if bias is None else bias
        strides, groups = (1, window.stride), x.width // channels
        image = graph.convolve(image, kernel[None], offsets, strides, groups)
        return _activated(graph.reshape(image, [-1, outputs]), activation)

    def _gated_convolution(self, x: Frames, kernel: Floats) -> Value:
        signal, gate = self.graph.split(x.values, 2, 1)
        gated = Frames(signal * gate.apply("sigmoid"), x.width // 2)
        return self._convolution(gated, kernel[:, None], None, Window.centred(len(kernel)), None)

    def _patches(self, x: Frames, weights: Floats, bias: Floats, window: Window) -> Value:
        halves = weights.reshape(2, window.size, -1, len(bias))
        kernel = halves.transpose(1, 0, 2, 3).reshape(window.size, -1, 1, len(bias))
        image = self.graph.reshape(self._padded(x, window), [1, -1, x.width, 1])
        image = self.graph.convolve(image, kernel, bias, (window.stride, halves.shape[2]), 1)
        width = (x.width // halves.shape[2] - 1) * len(bias)
        return _activated(self.graph.reshape(image, [-1, width]), "swish")

    def _lstm(self, x: Frames, kernel: Floats, bias: Floats) -> Value:
        return self.graph.lstm(x.values, kernel, bias)

    def _padded(self, x: Frames, window: Window) -> Value:
        rows: Value = x.values
        padding = window.before, window.after
        return self.graph.pad(rows, *padding) if any(padding) else rows


class _GraphMath:
    def product(self, rows: Value, matrix: Floats) -> Value:
        return rows @ rows.graph.constant(matrix)

    def sqrt(self, rows: Value) -> Value:
        return rows.apply("sqrt")

    def log(self, rows: Value, floor: float = 0.0, offset: float = 0.0) -> Value:
        return (rows.combine("maximum", floor) if floor else rows + offset).apply("log")

    def standardize(self, rows: Value, epsilon: float) -> Value:
        return _standardized(rows, 0, epsilon)


def _activated(values: Value, kind: Activation | None) -> Value:
    if kind == "swish":
        return values * values.apply("sigmoid")
    return values.apply(kind) if kind else values


def _standardized(values: Value, axis: int, epsilon: float) -> Value:
    centred = values - values.graph.mean(values, axis)
    return centred / (values.graph.mean(centred * centred, axis) + epsilon).apply("sqrt")
