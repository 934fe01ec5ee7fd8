"""Flags that choose the data and its order."""

import re
from dataclasses import dataclass
from typing import Any

from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.config.fields import flag
from coqui_stt_training.config.flags import Flags, varying_flag


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error:
        raise ValueError("a regular expression, such as '^([^-]+)-'") from None
    return text


SPEAKER_PATTERN: dict[str, Any] = {
    "help": "Take the speaker from the audio's file name: this regular expression's group.",
    "parse": _pattern,
}


@dataclass
class ColumnFlags(Flags):
    """Columns of manifests"""

    audio_column: str = flag("", "The column with the audio files, if its name is unusual.")
    text_column: str = flag("", "The column with the transcripts.")
    speaker_column: str = flag("", "The column with the speakers.")
    speaker_pattern: str = flag("", **SPEAKER_PATTERN)

    def resolve_and_check(self) -> None:
        super().resolve_and_check()
        self.allow_one_of("speaker_column", "speaker_pattern")


@dataclass
class UnlabeledFlags(Flags):
    """Learning from speech without transcripts"""

    unlabeled_files: list[str] = flag([], "Recordings, folders or manifests for --teacher.")
    unlabeled_share: float = flag(
        0.9,
        "Train on this share of the model-labelled segments, the most confident ones.",
        above=0,
        most=1,
    )
    teacher: str = flag("", "The trained or pretrained model that labels --unlabeled_files.")


@dataclass
class DataFlags(ColumnFlags):
    """Data"""

    train_files: list[str] = flag([], "Manifests, SDB files or WebDatasets to learn from, merged.")
    dev_files: list[str] = flag(
        [], "Manifests that pick the best model. A pretrained model sets a tenth aside without."
    )
    test_files: list[str] = flag([], "Manifests to decode and report on, one by one.")
    metrics_files: list[str] = flag(
        [], "Manifests that are scored like --dev_files, but only logged."
    )
    auto_input_dataset: str = flag("", "One CSV, or its folder, to split into train, dev and test.")
    alphabet_config_path: str = flag(
        "",
        "Alphabet file. Without it: the checkpoint's, the manifests' folder's, or their text's.",
        aliases=["alphabet"],
    )
    text_as_written: bool = flag(
        False, "With a pretrained model, keep the transcripts' punctuation, case and comments."
    )
    bytes_output_mode: bool = flag(False, "Use UTF-8 bytes as labels, in place of an alphabet.")
    bpe_vocab_size: int = flag(
        0,
        "Add SentencePiece units to a new alphabet, up to this many labels in all.",
        least=0,
        most=1_000_000,
    )
    normalize_sample_rate: bool = flag(
        True, "Resample training audio to audio_sample_rate. Other audio always is."
    )
    read_buffer: str = flag("1MB", "Coqui STT's buffer size, such as 512k or 1MB. Unused.")
    feature_cache: str = flag("", "Path prefix of a disk cache of training features.")
    memory_cache_mb: int = varying_flag(
        0, "Keep up to this many MB of training features in RAM.", least=0
    )
    cache_for_epochs: int = flag(0, "Rebuild --feature_cache every N epochs; 0 is never.", least=0)
    limit_train: int = flag(0, "Use only the first N training clips; 0 is all.", least=0)
    limit_dev: int = flag(0, "Use only the first N clips of each dev set; 0 is all.", least=0)
    limit_test: int = flag(0, "Use only the first N clips of each test set; 0 is all.", least=0)
    reverse_train: bool = flag(False, "Order training samples from longest to shortest.")
    reverse_dev: bool = flag(False, "Order dev samples from longest to shortest.")
    reverse_test: bool = flag(False, "Order test samples from longest to shortest.")


@dataclass
class AugmentFlags(Flags):
    """Augmentation"""

    augment: list[str] | None = flag(
        None,
        "Specs such as reverb[p=0.1,delay=50~30], listed or repeated. The kinds: overlay, rir, "
        "reverb, resample, codec, volume, speed, pitch, tempo, warp, frequency_mask, time_mask, "
        "dropout, add, multiply. docs/augmentation.md has their parameters.",
        repeats=True,
    )
    speed_perturbation: float = varying_flag(
        0.0,
        "Play each clip at speed 1 - X, 1 or 1 + X, at random. "
        "Under frozen layers, a clip at another speed is distorted too.",
        least=0,
        most=0.5,
    )
    time_warp: float = varying_flag(
        0.0,
        "Change the tempo of each 400 ms of features by up to about this share.",
        least=0,
        most=1,
    )
    band_warp: float = varying_flag(
        0.0,
        "Move frequency bands by up to this share of them, to imitate other voices.",
        least=0,
        most=0.12,
    )
    band_gain: float = varying_flag(
        0.0,
        "Shift the features by up to this much, to imitate other microphones.",
        least=0,
        most=10,
    )
    time_mask_share: float = varying_flag(
        0.0, "SpecAugment: share of frames to mask.", least=0, most=0.9
    )
    band_mask_share: float = varying_flag(
        0.0, "SpecAugment: share of bands to mask.", least=0, most=0.9
    )
    mask_warmup_steps: int = varying_flag(
        0, "The masks, --band_warp and --band_gain grow from 0 over this many steps.", least=0
    )
    consistency_weight: float = varying_flag(
        0.0,
        "The weight of CR-CTC's loss, which makes two masked copies of a clip agree.",
        least=0,
        most=1000,
    )


@dataclass
class BatchFlags(Flags):
    """Batches"""

    train_batch_size: int = varying_flag(1, "Clips in a training step.", least=1)
    batch_seconds: float = varying_flag(
        0.0, "Fill each training batch with this much audio; 0 uses --train_batch_size.", least=0
    )
    auto_batch_size: bool = flag(False, "Use the largest training batch that memory allows.")
    grad_accum_steps: int = flag(
        1, "Sum the gradients of this many batches for each step.", least=1
    )
    dev_batch_size: int = varying_flag(1, "Clips in a batch of dev or metrics data.", least=1)
    test_batch_size: int = varying_flag(1, "Clips in a batch of test data.", least=1)
    shuffle_batches: bool = varying_flag(False, "Shuffle the order of training batches.")
    shuffle_start: int = flag(1, "First epoch, from 0, that is shuffled.", least=0)
    shuffle_buffer: int = flag(1000, "Shuffle window, in batches.", least=1)
    skip_batch_test: bool = flag(False, "Skip the memory probe on the most expensive batches.")

    def resolve_and_check(self) -> None:
        super().resolve_and_check()
        if self.batch_seconds and self.given().get("train_batch_size", 1) > 1:
            raise FlagError("--batch_seconds and --train_batch_size both size a batch. Drop one.")
