"""Transcribe the file --one_shot_infer with a checkpoint. The last line printed is the text."""

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.config.command import command
from coqui_stt_training.config.settings import SttConfig


def print_transcript(config: SttConfig, lexicon: bool = False) -> None:
    from coqui_stt_training import api

    if not config.one_shot_infer:
        raise FlagError("Nothing to do. Give --one_shot_infer an audio file.")
    log.plain(api.transcribe_file(config, config.one_shot_infer, lexicon=lexicon))


@command(SttConfig)
def main(config: SttConfig) -> None:
    print_transcript(config)


if __name__ == "__main__":
    main()
