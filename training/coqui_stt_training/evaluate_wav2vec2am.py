"""Decode a manifest with a wav2vec 2.0 model in ONNX, which has a config.json beside it."""

from coqui_stt_training.compat.commands.wav2vec2am import OnnxTestFlags, evaluate
from coqui_stt_training.config.command import command


@command(OnnxTestFlags)
def main(flags: OnnxTestFlags) -> None:
    evaluate(flags)


if __name__ == "__main__":
    main()
