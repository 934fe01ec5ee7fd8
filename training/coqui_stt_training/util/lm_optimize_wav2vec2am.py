"""Search for the scorer's best alpha and beta, for a wav2vec 2.0 model in ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass

from coqui_stt_training.base import log
from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.config.fields import flag
from coqui_stt_training.config.parsing import parse_flags
from coqui_stt_training.util.lm_optimize import TuningConfig, check_flags, tune


@dataclass
class OnnxTuningConfig(TuningConfig):
    """The ONNX model"""

    wav2vec2_model: str = flag("", "The ONNX file, with a config.json beside it.")
    scorer_alphabet: str = flag("", "The scorer's alphabet. Other labels are never written.")
    num_processes: int = flag(0, "Threads for the model; 0 automatic.", least=0)
    clearml_project: str = flag("", "Has no effect: ClearML is not used.")
    clearml_task: str = flag("", "Has no effect: ClearML is not used.")


def _optimize(config: OnnxTuningConfig) -> None:
    from coqui_stt_training.compat.commands.onnx_wav2vec2 import OnnxWav2Vec2
    from coqui_stt_training.data.manifest import read_manifest
    from coqui_stt_training.decoding.scorer import load_scorer

    check_flags(config)
    if not config.wav2vec2_model or not config.test_files:
        raise FlagError("Give both --wav2vec2_model and --test_files.")
    if config.clearml_project or config.clearml_task:
        log.notice("--clearml_project and --clearml_task have no effect: ClearML is not used.")
    samples = [row for manifest in config.test_files for row in read_manifest(manifest)]
    model = OnnxWav2Vec2(config.wav2vec2_model, config.scorer_alphabet, config.num_processes)
    scorer = load_scorer(config, model.alphabet)
    tune(config, model.alphabet, scorer, list(model.outputs(samples)))


def main(argv: Sequence[str] | None = None) -> None:
    def work() -> None:
        name, kind = "util.lm_optimize_wav2vec2am", OnnxTuningConfig
        _optimize(parse_flags(argv, command=name, description=__doc__, config_class=kind))

    run_command(work)


if __name__ == "__main__":
    main()
