"""Report the error rates of transcripts that any recogniser made, against a manifest."""

from coqui_stt_training.compat.commands.transcripts_csv import TranscriptFlags, evaluate
from coqui_stt_training.config.command import command


@command(TranscriptFlags)
def main(flags: TranscriptFlags) -> None:
    evaluate(flags)


if __name__ == "__main__":
    main()
