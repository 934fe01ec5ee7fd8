"""Search for the scorer's best alpha and beta on --test_files, which should name dev data."""

from coqui_stt_training.compat.commands.lm_optimize import TuningConfig, check_flags, optimize, tune
from coqui_stt_training.config.command import command

__all__ = ["TuningConfig", "check_flags", "main", "optimize", "tune"]


@command(TuningConfig)
def main(flags: TuningConfig) -> None:
    optimize(flags)


if __name__ == "__main__":
    main()
