"""Check this machine for training: its devices, their agreement with the CPU, and their speed."""

from dataclasses import dataclass

from coqui_stt_training.config.command import command
from coqui_stt_training.config.fields import flag
from coqui_stt_training.config.settings import SttConfig


@dataclass
class DeviceCheckConfig(SttConfig):
    """Device check (of the other flags, it reads those for devices and model_size)"""

    timed_seconds: float = flag(15.0, "How long to measure the speed.", above=0, most=3600)


@command(DeviceCheckConfig)
def main(config: DeviceCheckConfig) -> None:
    from coqui_stt_training.base import log
    from coqui_stt_training.base.heartbeat import activity
    from coqui_stt_training.nn.runtime import start_tensorflow

    log.set_level(config.log_level)
    padded = config.overriding({"backend": "padded"})
    with activity("loading TensorFlow"):
        start_tensorflow(padded)
        from coqui_stt_training.training.device_check import check_device

    check_device(padded, config.timed_seconds)


if __name__ == "__main__":
    main()
