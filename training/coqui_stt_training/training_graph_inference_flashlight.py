"""Transcribe --one_shot_infer with --scorer_path, writing only the words of --vocab_file."""

from coqui_stt_training.config.command import command
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.training_graph_inference import print_transcript


@command(SttConfig)
def main(config: SttConfig) -> None:
    print_transcript(config, lexicon=True)


if __name__ == "__main__":
    main()
