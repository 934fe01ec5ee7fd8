"""The devices that TensorFlow can use. `base.machine.has_gpu` asks the driver, without it."""

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def local_devices() -> list[str]:
    """The GPUs, or else the CPUs."""
    return [device.name for device in tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")]
