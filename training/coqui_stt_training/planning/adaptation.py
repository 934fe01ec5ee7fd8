"""Chooses how to adapt a pretrained encoder. The network follows from the flags and the model."""

from dataclasses import replace
from typing import Any

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.config.settings import StartFlags
from coqui_stt_training.hub.base_model import identify
from coqui_stt_training.models.encoder import EncoderSpec
from coqui_stt_training.models.tuning import Base
from coqui_stt_training.planning.model import ModelChoice
from coqui_stt_training.planning.second_encoder import with_second_encoder

# Characters need about this frame rate: at 80 ms, fast speech has more letters than frames.
_LONGEST_FRAME_SECONDS, _UPSAMPLED_FRAME_SECONDS = 0.04, 0.027
_HEAD_WIDTH, _HEAD_BLOCKS = 192, 4
# Small sets gain from distorted copies at other speeds. Larger ones have variety enough.
_MOST_COPIES, MOST_CACHED_SECONDS = 5, 6 * 3600


def with_adaptation(choice: ModelChoice, flags: StartFlags, training_seconds: float) -> ModelChoice:
    """Arrange an encoder for training. A checkpoint keeps its adaptation unless flags change it."""
    spec, checkpoint = choice.spec, choice.checkpoint
    if not isinstance(spec, EncoderSpec) or checkpoint is None:
        return choice
    if not checkpoint.is_published:
        _check_second_encoder(flags, spec)
    if not (checkpoint.is_published or _asks_for_change(flags, spec)):
        return choice
    if choice.continues:
        folder = checkpoint.prefix.parent
        raise FlagError(
            f"{folder} was trained with --adaptation {spec.tuning.method} and other settings. "
            f"To go on from it, give --load_checkpoint_dir {folder} and a new "
            "--save_checkpoint_dir."
        )
    has_head = not choice.dropped_layers
    method = _choose_method(flags, spec, has_head, checkpoint.is_published)
    needs_head = not has_head and (method != "full" or _needs_upsampling(spec))
    dropped = choice.dropped_layers
    if not spec.tuning.mixed_layers and (method == "head" or needs_head):
        spec = _with_convolutional_head(spec, flags, keeps_all_layers=method == "full")
        dropped = dropped or ("output",)
    spec = spec.retuned(**_tuned_layers(spec, flags, method))
    copies = max(1, min(_MOST_COPIES, int(MOST_CACHED_SECONDS / training_seconds)))
    if spec.tuning.cached_layers:
        spec = spec.retuned(cached_copies=flags.cached_copies or copies)
    elif flags.cached_copies:
        log.warn("--cached_copies has no effect: no layer is frozen and cached.")
    if method == "full":
        spec = spec.retuned(base=Base())
    elif checkpoint.is_published:
        spec = spec.retuned(base=identify(flags.pretrained_model, flags.pretrained_language))
    choice = replace(choice, spec=spec, dropped_layers=dropped)
    if not checkpoint.is_published:
        return choice
    if method != "full" and spec.tuning.mixed_layers:
        return with_second_encoder(choice, flags.second_encoder)
    if flags.second_encoder not in ("auto", "none"):
        raise FlagError(
            "--second_encoder needs a new head on frozen layers. Add --adaptation head."
        )
    return choice


def _check_second_encoder(flags: StartFlags, spec: EncoderSpec) -> None:
    """A trained head keeps the encoders that it has learnt to read."""
    if flags.second_encoder != "auto" and (flags.second_encoder == "none") == bool(spec.second):
        raise FlagError(
            f"This model was trained {'with' if spec.second else 'without'} a second encoder. "
            "Drop --second_encoder, or start from --pretrained_model in a new folder."
        )


def head_then_lora(spec: EncoderSpec, flags: StartFlags) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the changes to `Tuning` under which the head alone learns, and then LoRA too.

    Neither changes the model's outputs. LoRA terms that it has stay frozen while the head learns.
    """
    tuning, depth = spec.tuning, spec.encoder_layers
    below = tuning.cached_layers if tuning.method == "lora" else tuning.below_lora
    below = below or _layers_below_lora(depth)
    head = {"method": "head", "cached_layers": depth, "below_lora": below}
    rank = tuning.lora_rank or flags.lora_rank
    return head, {"method": "lora", "cached_layers": below, "below_lora": 0, "lora_rank": rank}


def _layers_below_lora(depth: int) -> int:
    return depth - max(1, depth // 2)


def describe_tuning(spec: EncoderSpec) -> str:
    tuning, depth = spec.tuning, spec.encoder_layers
    layers = f"layers {tuning.cached_layers + 1} to {depth - tuning.top_frozen_layers}"
    text = {
        "head": f"Train a head on layers {', '.join(map(str, tuning.mixed_layers))}.",
        "lora": f"Train the head, and {layers} through LoRA of rank {tuning.lora_rank}.",
        "full": f"Train the head, and all weights of {layers}.",
    }[tuning.method]
    if tuning.cached_layers:
        speeds = log.counted(tuning.cached_copies, "speed")
        text += f" Layers 1 to {tuning.cached_layers} are frozen, and cached at up to {speeds}."
    return text


def _asks_for_change(flags: StartFlags, spec: EncoderSpec) -> bool:
    tuning = spec.tuning
    present = {
        "adaptation": tuning.method,
        "tuned_layers": [tuning.cached_layers + 1, spec.encoder_layers - tuning.top_frozen_layers],
        "lora_rank": tuning.lora_rank,
        "cached_copies": tuning.cached_copies,
    }
    return any(flags.is_set(name) and flags[name] != value for name, value in present.items())


def _choose_method(flags: StartFlags, spec: EncoderSpec, has_head: bool, is_published: bool) -> str:
    if flags.adaptation != "auto":
        return flags.adaptation
    if flags.is_set("lora_rank") or (is_published and flags.tuned_layers):
        return "lora"
    if not is_published:
        return spec.tuning.method
    if has_head:
        log.info("Using --adaptation lora, since the model's own head fits the text.")
        return "lora"
    log.info("Using --adaptation head, since the model has no head for this alphabet.")
    return "head"


def _needs_upsampling(spec: EncoderSpec) -> bool:
    return spec.frame_seconds > _LONGEST_FRAME_SECONDS and not spec.alphabet.piece_count


def _with_convolutional_head(
    spec: EncoderSpec, flags: StartFlags, keeps_all_layers: bool
) -> EncoderSpec:
    depth = spec.encoder_layers
    if not (keeps_all_layers or flags.encoder_layers):
        depth = min(depth, max(1, round(spec.useful_depth * depth), *flags.tuned_layers))
    alphabet = spec.alphabet if flags.bpe_vocab_size else spec.alphabet.characters
    spacing = max(1, round(depth / 8))
    spec = replace(spec, encoder_layers=depth, alphabet=alphabet).retuned(
        mixed_layers=tuple(sorted(range(depth, 0, -spacing)[: spec.mixed_layer_count])),
        head_width=_HEAD_WIDTH,
        head_blocks=_HEAD_BLOCKS,
    )
    if _needs_upsampling(spec):
        spec = spec.retuned(upsampling=round(spec.frame_seconds / _UPSAMPLED_FRAME_SECONDS))
    return spec


def _tuned_layers(spec: EncoderSpec, flags: StartFlags, method: str) -> dict[str, Any]:
    """Return the fields of `Tuning` that say which layers learn, and how."""
    depth = spec.encoder_layers
    lowest = {"head": depth + 1, "lora": _layers_below_lora(depth) + 1, "full": 1}[method]
    first, last = flags.tuned_layers or (lowest, depth)
    if last > depth:
        raise FlagError(f"--tuned_layers ends at {last}, and there are {depth}. Lower it.")
    for name, methods in (("tuned_layers", "lora or full"), ("lora_rank", "lora")):
        if flags.is_set(name) and method not in methods:
            raise FlagError(f"--{name} needs --adaptation {methods}, and this is {method}.")
    if spec.tuning.lora_rank:
        raise FlagError(
            "This checkpoint has LoRA weights, which fix its adaptation. Drop the flags that "
            "change it, or start from the model that it was made from."
        )
    return {
        "method": method,
        "cached_layers": first - 1,
        "top_frozen_layers": depth - last,
        "lora_rank": flags.lora_rank if method == "lora" else 0,
        "below_lora": _layers_below_lora(depth) if method == "head" else 0,
        "cached_copies": 1,
    }
