"""Decode a manifest with a wav2vec 2.0 model in ONNX, which has a config.json beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.machine import usable_cores
from coqui_stt_training.compat.flags import ClearMlFlags
from coqui_stt_training.config.fields import MOST_BEAM_WIDTH, MOST_THREADS, flag
from coqui_stt_training.config.parsing import parse_flags
from coqui_stt_training.config.settings import make_config


@dataclass
class OnnxTestFlags(ClearMlFlags):
    """Test of an ONNX model"""

    model: str = flag("", "The ONNX file.", required=True)
    csv: str = flag("", "The test manifest.", required=True)
    scorer: str | None = flag(None, "A language model.", aliases=["scorer_path"])
    scorer_alphabet: str | None = flag(None, "Its alphabet. Other labels are never written.")
    lm_alpha: float | None = flag(None, "Weight of the language model.")
    lm_beta: float | None = flag(None, "Bonus for each word.")
    beam_width: int = flag(8, "1 with no scorer is greedy.", least=1, most=MOST_BEAM_WIDTH)
    proc: int | None = flag(None, "Threads. Default: one a core.", least=1, most=MOST_THREADS)
    dump: str | None = flag(None, "Write references to TEXT.txt and transcripts to TEXT.out.")


def _evaluate(flags: OnnxTestFlags) -> None:
    from coqui_stt_training.compat.commands.onnx_wav2vec2 import OnnxWav2Vec2
    from coqui_stt_training.decoding.decoders import make_decoder
    from coqui_stt_training.evaluation import transcripts

    flags.mention_clearml()
    given = {"scorer_path": flags.scorer, "lm_alpha": flags.lm_alpha, "lm_beta": flags.lm_beta}
    given = {name: value for name, value in given.items() if value is not None}
    config = make_config(**given, beam_width=flags.beam_width)
    inputs = flags.csv, flags.model, flags.scorer, flags.scorer_alphabet
    dumps = transcripts.dump_paths(flags.dump, inputs)
    samples = transcripts.read_references(flags.csv)
    model = OnnxWav2Vec2(flags.model, flags.scorer_alphabet, flags.proc or usable_cores())
    decoder = make_decoder(config, model.alphabet, config.beam_width, lexicon=False)
    texts = [decoder([output.probabilities])[0] for output in model.outputs(samples)]
    transcripts.print_report(flags.csv, samples, texts)
    transcripts.write_dumps(dumps, samples, texts)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(
        lambda: _evaluate(
            parse_flags(
                argv, command="evaluate_wav2vec2am", description=__doc__, config_class=OnnxTestFlags
            )
        )
    )


if __name__ == "__main__":
    main()
