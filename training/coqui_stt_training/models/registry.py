"""The model families, by the name that --model_type and checkpoints use."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coqui_stt_training.models.spec import ModelSpec

# Named and not imported, so that --help loads none of them.
FAMILIES: dict[str, "str | type[ModelSpec]"] = {
    "deepspeech": f"{__package__}.deepspeech.config:DeepSpeechSpec",
    "conformer": f"{__package__}.conformer.config:ConformerSpec",
    "wav2vec2": f"{__package__}.wav2vec2.config:Wav2Vec2Spec",
    "hubert": f"{__package__}.hubert.config:HubertSpec",
    "w2v_bert": f"{__package__}.w2v_bert.config:W2vBertSpec",
    "parakeet": f"{__package__}.parakeet.config:ParakeetSpec",
    "whisper": f"{__package__}.whisper.config:WhisperSpec",
}


def register(spec_class: "type[ModelSpec]") -> "type[ModelSpec]":
    """Adds a family from outside this package. It serves as a decorator."""
    FAMILIES[spec_class.model_type] = spec_class
    return spec_class


def family(model_type: str) -> "type[ModelSpec]":
    entry = FAMILIES[model_type]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def families() -> "list[type[ModelSpec]]":
    return list(map(family, FAMILIES))
