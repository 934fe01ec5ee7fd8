"""CTC beam search with n-gram scorers, behind the interface of Coqui STT 1.4's decoder."""

from coqui_stt_ctcdecoder import swigwrapper
from coqui_stt_ctcdecoder._native import __version__
from coqui_stt_ctcdecoder.alphabet import Alphabet, UTF8Alphabet
from coqui_stt_ctcdecoder.decoding import (
    DecodeResult,
    DecoderState,
    ctc_beam_search_decoder,
    ctc_beam_search_decoder_batch,
)
from coqui_stt_ctcdecoder.errors import (
    STT_ERR_INVALID_ALPHABET,
    STT_ERR_OK,
    STT_ERR_SCORER_INVALID_LM,
    STT_ERR_SCORER_INVALID_TRIE,
    STT_ERR_SCORER_NO_TRIE,
    STT_ERR_SCORER_UNREADABLE,
    STT_ERR_SCORER_VERSION_MISMATCH,
    AlphabetMismatchError,
    ScorerError,
)
from coqui_stt_ctcdecoder.flashlight import (
    FlashlightDecoderState,
    FlashlightOutput,
    flashlight_beam_search_decoder,
    flashlight_beam_search_decoder_batch,
)
from coqui_stt_ctcdecoder.hot_phrases import HotPhrases
from coqui_stt_ctcdecoder.scorer import Scorer, store_scorer_weights
from coqui_stt_ctcdecoder.search import DEFAULT_BEAM_THRESHOLD
from coqui_stt_ctcdecoder.wav2vec2 import (
    ctc_beam_search_decoder_for_wav2vec2am,
    ctc_beam_search_decoder_for_wav2vec2am_batch,
)

__all__ = [
    "DEFAULT_BEAM_THRESHOLD",
    "STT_ERR_INVALID_ALPHABET",
    "STT_ERR_OK",
    "STT_ERR_SCORER_INVALID_LM",
    "STT_ERR_SCORER_INVALID_TRIE",
    "STT_ERR_SCORER_NO_TRIE",
    "STT_ERR_SCORER_UNREADABLE",
    "STT_ERR_SCORER_VERSION_MISMATCH",
    "Alphabet",
    "AlphabetMismatchError",
    "DecodeResult",
    "DecoderState",
    "FlashlightDecoderState",
    "FlashlightOutput",
    "HotPhrases",
    "Scorer",
    "ScorerError",
    "UTF8Alphabet",
    "__version__",
    "ctc_beam_search_decoder",
    "ctc_beam_search_decoder_batch",
    "ctc_beam_search_decoder_for_wav2vec2am",
    "ctc_beam_search_decoder_for_wav2vec2am_batch",
    "flashlight_beam_search_decoder",
    "flashlight_beam_search_decoder_batch",
    "store_scorer_weights",
    "swigwrapper",
]
