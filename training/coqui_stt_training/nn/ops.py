"""The operations that a network is written in.

A network is plain Python over an `Ops`. It asks for weights by name where it uses them, and knows
nothing of batches, lengths or masks: a back end owns those, and runs the methods that start with
an underscore. The operations are coarse so that a back end can fuse them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from coqui_stt_training.data.features import FrontEnd

Activation = Literal["gelu", "relu", "swish"]
Shapes = dict[str, tuple[int, ...]]
Tensor = Any
"""Whatever the back end computes with."""


@dataclass(frozen=True)
class Frames:
    """`width` values for each frame of one or more clips."""

    values: Tensor
    width: int
    time: Any = None
    """What the back end knows of the clips' lengths."""

    def __add__(self, other: "Frames") -> "Frames":
        return replace(self, values=self.values + other.values)

    def __mul__(self, factor: float) -> "Frames":
        return replace(self, values=self.values * factor)


class Logits(NamedTuple):
    """The blank is the last class."""

    final: Frames
    intermediate: tuple[tuple[float, Frames], ...] = ()
    """For intermediate CTC: logits from inner layers, each with its share of the loss."""


class Window(NamedTuple):
    """Which frames of the input make a frame of the output. Padding is zeros."""

    size: int
    stride: int = 1
    before: int = 0
    after: int = 0

    @classmethod
    def centred(cls, size: int, stride: int = 1) -> "Window":
        return cls(size, stride, size // 2, (size - 1) // 2)

    def outputs(self, frames: Any) -> Any:
        """How many. The count is negative for a clip far shorter than the window."""
        return (frames + self.before + self.after - self.size) // self.stride + 1


class Ops(ABC):
    is_training = False

    def __init__(self, weights: Mapping[str, Tensor], dropout: Mapping[str, float] = {}) -> None:
        """`dropout` has a rate for each named place, and under "" the rate of all others."""
        self._weights = weights
        self._dropout_rates = dropout

    def weight(self, name: str, *shape: int) -> Tensor:
        return self._weights[name]

    def linear(
        self,
        x: Frames,
        name: str,
        width: int,
        activation: Activation | None = None,
        *,
        bias: bool = True,
        context: int = 0,
        ceiling: float = math.inf,
        dropout: bool = False,
    ) -> Frames:
        """Each frame is spliced with `context` more on either side. `ceiling` clips a ReLU."""
        weights = self.weight(f"{name}/weights", (2 * context + 1) * x.width, width)
        offsets = self.weight(f"{name}/bias", width) if bias else None
        rate = self._rate(name) if dropout else 0.0
        values = self._linear(x, weights, offsets, context, activation, ceiling, rate)
        return Frames(values, width, x.time)

    def activation(self, x: Frames, kind: Activation) -> Frames:
        return replace(x, values=self._activate(x, kind))

    def dropout(self, x: Frames, place: str = "") -> Frames:
        rate = self._rate(place)
        return replace(x, values=self._dropout(x, rate)) if rate else x

    def layer_norm(self, x: Frames, name: str, epsilon: float = 1e-5) -> Frames:
        return replace(x, values=self._layer_norm(x, *self._affine(x, name), epsilon))

    def instance_norm(self, x: Frames, name: str | None, epsilon: float = 1e-5) -> Frames:
        """Each channel over its whole clip. Without a name it has no weights."""
        values = self._standardize_over_time(x, epsilon)
        if name:
            gamma, beta = self._affine(x, name)
            values = values * gamma + beta
        return replace(x, values=values)

    def attention(self, x: Frames, heads: int, bias: str = "", max_distance: int = 0) -> Frames:
        """`x` is queries, keys and values. `bias` names one for each head and relative position."""
        table = self.weight(bias, heads, 2 * max_distance + 1) if bias else None
        return Frames(self._attention(x, heads, table), x.width // 3, x.time)

    def convolution(
        self,
        x: Frames,
        name: str,
        width: int,
        window: Window,
        activation: Activation | None = None,
        *,
        bias: bool = True,
        groups: int = 1,
    ) -> Frames:
        """Over time."""
        kernel = self.weight(f"{name}/weights", window.size, x.width // groups, width)
        offsets = self.weight(f"{name}/bias", width) if bias else None
        values = self._convolution(x, kernel, offsets, window, activation)
        return Frames(values, width, self._time_after(x.time, window))

    def gated_convolution(self, x: Frames, kernel: str, size: int) -> Frames:
        """A gated linear unit, and then a centred depthwise convolution of odd `size`."""
        weights = self.weight(kernel, size, x.width // 2)
        return Frames(self._gated_convolution(x, weights), x.width // 2, x.time)

    def patch_embedding(
        self, x: Frames, name: str, channels: int, window: Window, bands: int
    ) -> Frames:
        """A 2-D convolution and swish, over patches of `bands` that overlap by half.

        The weights' rows are a patch's lower half of the bands, frame by frame, and then its upper.
        """
        weights = self.weight(f"{name}/weights", window.size * bands, channels)
        values = self._patches(x, weights, self.weight(f"{name}/bias", channels), window)
        patches = 2 * x.width // bands - 1
        return Frames(values, patches * channels, self._time_after(x.time, window))

    def lstm(self, x: Frames, name: str) -> Frames:
        """The kernel's rows take the input and then the state.

        Its columns are the input, candidate, forget and output gates.
        """
        kernel = self.weight(f"{name}/kernel", 2 * x.width, 4 * x.width)
        return replace(x, values=self._lstm(x, kernel, self.weight(f"{name}/bias", 4 * x.width)))

    def mask_embedding(self, x: Frames, name: str, features: Frames) -> Frames:
        """In training, a learned vector stands where SpecAugment has zeroed `features`."""
        return replace(x, values=self._fill_masked(x, self.weight(name, x.width), features))

    def spectral_features(self, audio: Frames, front_end: FrontEnd) -> Frames:
        """Only exports start from audio. In training, the loader has made the features."""
        raise NotImplementedError

    def _rate(self, place: str) -> float:
        rates = self._dropout_rates
        return rates.get(place, rates.get("", 0.0)) if self.is_training else 0.0

    def _affine(self, x: Frames, name: str) -> tuple[Tensor, Tensor]:
        return self.weight(f"{name}/gamma", x.width), self.weight(f"{name}/beta", x.width)

    def _time_after(self, time: Any, window: Window) -> Any:
        return time

    def _dropout(self, x: Frames, rate: float) -> Tensor:
        return x.values

    def _fill_masked(self, x: Frames, vector: Tensor, features: Frames) -> Tensor:
        return x.values

    @abstractmethod
    def _linear(
        self,
        x: Frames,
        weights: Tensor,
        bias: Tensor | None,
        context: int,
        activation: Activation | None,
        ceiling: float,
        rate: float,
    ) -> Tensor: ...

    @abstractmethod
    def _activate(self, x: Frames, kind: Activation) -> Tensor: ...

    @abstractmethod
    def _layer_norm(self, x: Frames, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor: ...

    # The rest look across time, so they are where a streaming back end keeps its state.

    @abstractmethod
    def _standardize_over_time(self, x: Frames, epsilon: float) -> Tensor: ...

    @abstractmethod
    def _attention(self, x: Frames, heads: int, table: Tensor | None) -> Tensor: ...

    @abstractmethod
    def _convolution(
        self, x: Frames, kernel: Tensor, bias: Tensor, window: Window, activation: Activation | None
    ) -> Tensor: ...

    @abstractmethod
    def _gated_convolution(self, x: Frames, kernel: Tensor) -> Tensor: ...

    @abstractmethod
    def _patches(self, x: Frames, weights: Tensor, bias: Tensor, window: Window) -> Tensor: ...

    @abstractmethod
    def _lstm(self, x: Frames, kernel: Tensor, bias: Tensor) -> Tensor: ...
