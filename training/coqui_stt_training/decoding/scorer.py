"""Opens --scorer_path for a model's alphabet."""

import coqui_stt_ctcdecoder as ctc
from coqui_stt_training.base.errors import SttError
from coqui_stt_training.config.decoding_flags import DecoderFlags
from coqui_stt_training.text.alphabet import Alphabet


def decoder_alphabet(alphabet: Alphabet) -> ctc.Alphabet:
    return ctc.UTF8Alphabet() if alphabet.bytes_mode else ctc.Alphabet.from_labels(alphabet.labels)


def load_scorer(
    config: DecoderFlags, alphabet: Alphabet, is_open_by_default: bool = False
) -> ctc.Scorer:
    """Our packages keep their weights unless a flag is set. For others the flags always apply."""
    try:
        scorer = ctc.Scorer(None, None, config.scorer_path, decoder_alphabet(alphabet.characters))
        if config.is_set("open_vocabulary"):
            scorer.open_vocabulary = config.open_vocabulary
        elif is_open_by_default and scorer.tuning.open_vocabulary is None:
            scorer.open_vocabulary = True
        is_ours = scorer.records_alphabet
        scorer.reset_params(
            scorer.alpha if is_ours and not config.is_set("lm_alpha") else config.lm_alpha,
            scorer.beta if is_ours and not config.is_set("lm_beta") else config.lm_beta,
        )
    except ValueError as error:
        raise SttError(str(error)) from error
    return scorer
