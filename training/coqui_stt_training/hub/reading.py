"""A pretrained model under our names, so that it can stand where a checkpoint does."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coqui_stt_training.base.errors import CheckpointError, FlagError
from coqui_stt_training.checkpoints.folder import Checkpoint
from coqui_stt_training.checkpoints.pointers import Series
from coqui_stt_training.hub.files import (
    find_folder,
    read_audio_settings,
    read_settings,
    read_tensors,
    weight_files,
)
from coqui_stt_training.hub.vocabulary import Vocabulary
from coqui_stt_training.models.huggingface import HuggingFaceLayout, StoredTensor
from coqui_stt_training.models.registry import families
from coqui_stt_training.models.spec import ModelSpec
from coqui_stt_training.text.alphabet import Alphabet

_PRETRAINED = Series("pretrained", "config.json", "pretrained")


class Pretrained:
    def __init__(
        self, name: str, encoder_layers: int = 0, revision: str = "", language: str = ""
    ) -> None:
        self._name, folder = name, find_folder(name, revision)
        model = read_settings(folder / "config.json")
        layouts = {one: one.huggingface for one in families() if one.huggingface}
        try:
            kind = model.get("model_type", "nameless")
            fitting = [pair for pair in layouts.items() if kind in pair[1].model_types]
            if not fitting:
                raise ValueError(f"it is a {kind} model")
            self._family, self._layout = fitting[0]
            self._settings = self._layout.our_settings(model, read_audio_settings(folder))
        except (ValueError, TypeError) as error:
            known = ", ".join(layout.title for layout in layouts.values())
            raise CheckpointError(
                f"Cannot use {name}: {error}. --pretrained_model takes {known}."
            ) from error
        self.full_depth = self._settings["encoder_layers"]
        if encoder_layers > self.full_depth:
            raise FlagError(f"{name} has {self.full_depth} layers. Lower --encoder_layers.")
        self._settings["encoder_layers"] = encoder_layers or self.full_depth
        tensors = read_tensors(weight_files(name, folder, language))
        self._tensors = {key.removeprefix(self._layout.body): one for key, one in tensors.items()}
        self._tensors |= self._layout.derived_tensors(self._tensors)
        head_name = "".join(self._layout.their_names("output/weights"))
        self.vocabulary: Vocabulary | None = None
        if head := self._tensors.get(head_name):
            blank = model.get("pad_token_id") or 0
            self.vocabulary = Vocabulary.from_folder(folder, blank, head.shape[0], language)

    def as_checkpoint(self, wanted: Alphabet) -> Checkpoint:
        """Its output layer has those labels of `wanted` that the model knows, if it has a head."""
        alphabet, columns = None, list[int]()
        if self.vocabulary and not wanted.bytes_mode:
            alphabet, columns = self.vocabulary.shared_with(wanted)
        spec = self._family(alphabet or wanted, **self._settings)
        weights = _Weights(Path(self._name), self._tensors, self._layout, spec, columns)
        labels = spec.alphabet.size
        return Checkpoint(
            weights,
            _PRETRAINED,
            self._family,
            self._settings,
            labels,
            alphabet,
            {},
            is_published=True,
        )


class _Weights:
    def __init__(
        self,
        prefix: Path,
        tensors: dict[str, StoredTensor],
        layout: HuggingFaceLayout,
        spec: ModelSpec,
        columns: list[int],
    ) -> None:
        self.prefix = prefix
        self._tensors = tensors
        self._layout = layout
        self._columns = columns
        self.shapes: dict[str, tuple[int, ...]] = {}
        for name in spec.weight_shapes():
            extra = layout.extra_axes(name)
            shapes = [
                tuple(
                    size for axis, size in enumerate(part.shape) if axis not in extra or size != 1
                )
                for part in self._parts(name)
            ]
            if len(set(shapes)) == 1 and shapes[0]:
                outputs = len(columns) if name.startswith("output/") else shapes[0][0] * len(shapes)
                self.shapes[name] = (*shapes[0][:0:-1], outputs)

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def read(self, name: str) -> NDArray[Any]:
        parts = [np.asarray(part.read(), np.float32) for part in self._parts(name)]
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
        joined = joined.squeeze(self._layout.extra_axes(name))
        return (joined[self._columns] if name.startswith("output/") else joined).T

    def _parts(self, name: str) -> list[StoredTensor]:
        return [
            self._tensors[key] for key in self._layout.their_names(name) if key in self._tensors
        ]
