"""How fast this machine runs an encoder, found without TensorFlow."""

import ctypes
import statistics
import timeit
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import numpy as np

from coqui_stt_training.base.machine import has_gpu, usable_cores

# The products' share of an encoder's time.
_SHARE_IN_FLOAT32, _SHARE_IN_8_BITS = 0.9, 0.7


def has_fast_8_bit_products() -> bool:
    kernels = _kernels()
    return bool(kernels and kernels.stt_has_fast_8_bit_products()) and not has_gpu()


@cache
def operations_a_second(in_8_bits: bool) -> float:
    if in_8_bits and (kernels := _kernels()):
        kernels.stt_8_bit_operations_a_second.restype = ctypes.c_double
        return _SHARE_IN_8_BITS * float(kernels.stt_8_bit_operations_a_second(usable_cores()))
    weights = np.random.default_rng(0).random((4096, 2048), np.float32)
    seconds = timeit.repeat(lambda: weights[:512] @ weights.T, number=1, repeat=7)
    return _SHARE_IN_FLOAT32 * 2 * 512 * weights.size / statistics.median(seconds)


@cache
def _kernels() -> ctypes.CDLL | None:
    """By its path, since importing its package would load TensorFlow."""
    folder = Path(__file__).parent / "backends" / "packed" / "kernels"
    library = PathFinder.find_spec("_operations", [str(folder)])
    return ctypes.CDLL(library.origin) if library else None
