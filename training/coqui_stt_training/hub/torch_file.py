"""Reads pytorch_model.bin without PyTorch, and without running what its pickle asks for."""

import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from coqui_stt_training.base.errors import CheckpointError

_STORAGES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "<i8",
}
_CONVERT = (
    "If you trust it, convert it to model.safetensors: load it with transformers' "
    "from_pretrained, and then call save_pretrained."
)


@dataclass(frozen=True)
class View:
    """A tensor, as a part of one member of the archive."""

    path: Path
    member: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def read(self) -> NDArray[Any]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                values = np.frombuffer(archive.read(self.member), self.dtype)
            steps = zip(self.shape, self.strides, strict=True)
            last = self.offset + sum((size - 1) * stride for size, stride in steps)
            if min(self.offset, *self.strides, *self.shape, 0) < 0 or last >= len(values):
                raise ValueError("a tensor lies outside its storage")
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise CheckpointError(f"{self.path} is damaged: {error}. Download it again.") from error
        strides = [stride * values.itemsize for stride in self.strides]
        return as_strided(values[self.offset :], self.shape, strides, writeable=False)


class TorchFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def tensors(self) -> dict[str, View]:
        if not zipfile.is_zipfile(self._path):
            raise CheckpointError(
                f"{self._path} is cut short, or in the format of PyTorch 1.5 and older. {_CONVERT}"
            )
        try:
            with zipfile.ZipFile(self._path) as archive:
                (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
                with archive.open(name) as file:
                    root = name.removesuffix(".pkl")
                    content = _Unpickler(cast(BinaryIO, file), self._path, root).load()
            return {str(key): view for key, view in content.items() if isinstance(view, View)}
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise CheckpointError(
                f"{self._path} is not a plain set of tensors: {error}. {_CONVERT}"
            ) from error


class _Unpickler(pickle.Unpickler):
    """The pickle gets a dictionary class and our own stand-ins, and can import nothing."""

    def __init__(self, file: BinaryIO, path: Path, root: str) -> None:
        super().__init__(file)
        self._path, self._root = path, root

    def find_class(self, module: str, name: str) -> Any:
        def view(storage: Any, offset: int, shape: Any, strides: Any, *_: object) -> View:
            member, dtype = map(str, storage)
            sizes = tuple(map(int, shape)), tuple(map(int, strides))
            return View(self._path, member, dtype, int(offset), *sizes)

        allowed = {
            ("collections", "OrderedDict"): OrderedDict,
            ("torch._utils", "_rebuild_tensor_v2"): view,
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
            **{("torch", storage): dtype for storage, dtype in _STORAGES.items()},
        }
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return allowed[module, name]

    def persistent_load(self, identity: Any) -> tuple[str, str]:
        _, dtype, key, *_ = identity
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("it has an unknown kind of storage")
        return f"{self._root}/{key}", dtype
