"""Search for the scorer's best alpha and beta, for a wav2vec 2.0 model in ONNX."""

from coqui_stt_training.compat.commands.wav2vec2am import OnnxTuningConfig, optimize
from coqui_stt_training.config.command import command


@command(OnnxTuningConfig)
def main(flags: OnnxTuningConfig) -> None:
    optimize(flags)


if __name__ == "__main__":
    main()
