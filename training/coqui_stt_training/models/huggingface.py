"""What a family says of itself so that it can be read from, and written for, transformers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Json = Mapping[str, Any]


@dataclass(frozen=True)
class StoredTensor:
    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]


class HuggingFaceLayout(ABC):
    title: ClassVar[str]
    model_types: ClassVar[tuple[str, ...]]
    body: ClassVar[str]
    """What starts every tensor's name but the head's, in a model that has a head."""
    modules: ClassVar[Mapping[str, str]]
    """From a pattern for each of our modules to theirs. Several of theirs may make one of ours."""

    @abstractmethod
    def our_settings(self, model: Json, audio: Json) -> dict[str, Any]:
        """From their model's and feature extractor's settings. Raises ValueError or TypeError."""

    @abstractmethod
    def their_settings(self, spec: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """config.json, less what describes the vocabulary, and preprocessor_config.json."""

    def their_names(self, name: str) -> list[str]:
        """The tensors that make our weight when joined on their first axis and then transposed."""
        module, _, kind = name.rpartition("/")
        matches = ((re.fullmatch(ours, module), theirs) for ours, theirs in self.modules.items())
        modules = next(match.expand(theirs) for match, theirs in matches if match)
        suffix = "bias" if kind in ("bias", "beta") else "weight"
        return [f"{one}.{suffix}" for one in modules.split()]

    def derived_tensors(self, stored: Mapping[str, StoredTensor]) -> dict[str, StoredTensor]:
        """Those that `their_names` asks for, and that their files hold in another form."""
        return {}

    def their_tensors(self, name: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        keys = self.their_names(name)
        return dict(zip(keys, np.split(values.T, len(keys)), strict=True))
