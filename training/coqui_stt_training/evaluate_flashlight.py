"""Evaluate with --scorer_path, writing only the words of --vocab_file."""

from coqui_stt_training.config.command import command
from coqui_stt_training.config.settings import SttConfig


@command(SttConfig)
def main(config: SttConfig) -> None:
    from coqui_stt_training import api

    api.evaluate(config, lexicon=True)


if __name__ == "__main__":
    main()
