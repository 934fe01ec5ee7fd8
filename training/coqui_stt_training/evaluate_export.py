"""Decode a manifest with an exported .tflite or .onnx model, and report error rates."""

from dataclasses import dataclass

from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.config.command import command
from coqui_stt_training.config.fields import MOST_THREADS, flag
from coqui_stt_training.config.flags import Flags

_MOST_WORKERS_BY_DEFAULT = 8


@dataclass
class ExportTestFlags(Flags):
    """Test of an exported model"""

    model: str = flag("", "The exported model.", required=True)
    csv: str = flag("", "The test manifest.", required=True)
    scorer: str | None = flag(None, "A language model.", aliases=["scorer_path"])
    proc: int | None = flag(
        None,
        f"Clips at once. Default: one a core, up to {_MOST_WORKERS_BY_DEFAULT}.",
        least=1,
        most=MOST_THREADS,
    )
    dump: str | None = flag(None, "Write references to TEXT.txt and transcripts to TEXT.out.")


# Scripts written for Coqui STT pass training flags here too.
@command(ExportTestFlags, ignore_unknown=True)
def main(flags: ExportTestFlags) -> None:
    from coqui_stt_training.evaluation import transcripts
    from coqui_stt_training.evaluation.exported import Recognizer
    from coqui_stt_training.text.tags import TAG

    dumps = transcripts.dump_paths(flags.dump, (flags.csv, flags.model, flags.scorer))
    samples = transcripts.read_references(flags.csv)
    workers = flags.proc or min(usable_cores(), _MOST_WORKERS_BY_DEFAULT)
    recognizer = Recognizer(flags.model, flags.scorer, min(workers, len(samples)))
    texts = recognizer.transcribe(samples)
    tags = list(filter(TAG.fullmatch, recognizer.labels))
    transcripts.print_report(flags.csv, samples, texts, tags)
    transcripts.write_dumps(dumps, samples, texts)


if __name__ == "__main__":
    main()
