"""A model's training recipe, for the flags that the user left unset."""

from coqui_stt_training.base import log
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.models.spec import ModelSpec


def with_recipe(config: SttConfig, spec: ModelSpec) -> SttConfig:
    unset = {name: v for name, v in spec.recipe(config).items() if not config.is_set(name)}
    if unset:
        flags = " ".join(f"--{name} {str(value).lower()}" for name, value in unset.items())
        log.info(f"Defaults of the {spec.model_type} recipe: {flags}")
    return config.overriding(unset)
