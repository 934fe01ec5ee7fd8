"""Play or write the samples of a source as --augment changes them, and draw the change."""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from coqui_stt_training.base import log
from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.errors import FlagError, SttError
from coqui_stt_training.base.files import write_atomically
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.config.source_names import allow_pipes
from coqui_stt_training.data.audio import load_with_rate
from coqui_stt_training.data.augmentation.pipeline import Augmenter, Treatment
from coqui_stt_training.data.augmentation.spec import parse_augmentations
from coqui_stt_training.data.features import Floats, Mfcc
from coqui_stt_training.data.formats.encoding import encode_lossless
from coqui_stt_training.data.sample import Sample
from coqui_stt_training.data.sources.unlabelled import read_recordings

_SWITCHES = ("--random", "--force", "--pipe", "--quiet")
_PLAYERS = (
    ("afplay",),
    ("pw-play",),
    ("paplay",),
    ("aplay", "-q"),
    ("play", "-q"),
    ("ffplay", "-nodisp", "-autoexit", "-loglevel", "error"),
)


def _run(flags: argparse.Namespace, pipe: BinaryIO | None) -> None:
    allow_pipes([flags.source, *flags.augment])
    augmenter = Augmenter(parse_augmentations(flags.augment), flags.random_seed)
    if flags.spectrograms and not importlib.util.find_spec("matplotlib"):
        raise FlagError("--spectrograms needs Matplotlib. Run: pip install matplotlib")
    play = None if pipe or flags.output or flags.spectrograms else _find_player()
    unheard = [str(a) for a in augmenter.augmentations if a.domain in ("spectrogram", "features")]
    if unheard and not flags.spectrograms:
        log.warn(f"The sound is not changed by {', '.join(unheard)}. See it with --spectrograms.")
    samples = read_recordings(flags.source)
    chosen = _choose(len(samples), flags)
    for folder, suffix in ((flags.output, "wav"), (flags.spectrograms, "png")):
        for index in chosen if folder else ():
            if (taken := _file(folder, index, suffix)).exists() and not flags.force:
                raise FlagError(f"{taken} exists. Choose another folder, or add --force.")
    for index in chosen:
        sample = samples[index]
        before, rate = load_with_rate(sample, flags.audio_sample_rate)
        treatment = augmenter.treatment(0, index, flags.clock)
        after = treatment.on_waveform(before, rate)
        if not flags.quiet:
            applied = ", ".join(step[0].name for step in treatment.steps) or "unchanged"
            log.plain(f"{index}: {sample.id!r} {sample.transcript!r} ({applied})")
        content = encode_lossless(after, rate)
        if flags.output:
            write_atomically(_file(flags.output, index, "wav"), content)
        if flags.spectrograms:
            picture = _picture(sample, before, after, rate, treatment)
            write_atomically(_file(flags.spectrograms, index, "png"), picture)
        if pipe:
            pipe.write(content)
            pipe.flush()
        if play:
            play(content)


def _file(folder: Path, index: int, suffix: str) -> Path:
    return folder / f"augmented{index:08d}.{suffix}"


def _choose(count: int, flags: argparse.Namespace) -> list[int]:
    if not -count <= flags.start < count:
        raise FlagError(f"--start {flags.start} is outside the source's {count:,} samples.")
    order = np.arange(flags.start % count, count)
    if flags.random:
        order = np.random.default_rng(flags.random_seed).permutation(order)
    chosen: list[int] = order[: 1 if flags.pipe else flags.number].tolist()
    return chosen


def _picture(
    sample: Sample, before: Floats, after: Floats, rate: int, treatment: Treatment
) -> bytes:
    from coqui_stt_training.data.tools.picture import before_and_after

    front_end = Mfcc(rate, SttConfig.feature_win_len, SttConfig.feature_win_step)
    powers = [
        front_end.power_spectrogram(np.pad(x, (0, max(0, front_end.window_samples - len(x)))))
        for x in (before, after)
    ]
    powers[1] = treatment.on_spectrogram(powers[1], front_end.hop_ms)
    features = [front_end.from_power(power) for power in powers]
    features[1] = treatment.on_features(features[1], front_end.hop_ms)
    title = " ".join(str(step[0]) for step in treatment.steps) or "unchanged"
    title = f"{Path(sample.id).name}: {title}".encode("utf-8", "replace").decode()
    return before_and_after(title, front_end, powers, features)


def _find_player() -> Callable[[bytes], None]:
    if sys.platform == "win32":
        import winsound

        return lambda content: winsound.PlaySound(content, winsound.SND_MEMORY)
    for command in _PLAYERS:
        if shutil.which(command[0]):
            return partial(_play_with, command)
    raise SttError(
        f"No audio player was found. Install one of {', '.join(c[0] for c in _PLAYERS)}, "
        "or write the samples with --output FOLDER."
    )


def _play_with(command: Sequence[str], content: bytes) -> None:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        file.write(content)
        file.flush()
        if subprocess.run([*command, file.name], stdin=subprocess.DEVNULL).returncode:
            raise SttError(f"{command[0]} could not play. Write the samples with --output FOLDER.")


def _with_bare_switches(argv: Sequence[str]) -> list[str]:
    """Coqui STT 1.4 gives each switch a value: `--pipe true`."""
    words: list[str] = []
    for word in argv:
        for part in word.split("=", 1) if word.partition("=")[0] in _SWITCHES else [word]:
            if not (words and words[-1] in _SWITCHES and part.lower() in ("true", "false")):
                words.append(part)
            elif part.lower() == "false":
                words.pop()
    return words


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    words = _with_bare_switches(sys.argv[1:] if argv is None else argv)
    # Coqui STT 1.4 names the source with a flag, so there one --augment can take several specs.
    is_named = any(word.partition("=")[0] == "--source" for word in words)
    kinds = "a manifest, SDB file, WebDataset, audio file or folder of them; or --source SOURCE"
    add("--source" if is_named else "source", help=kinds)
    specs: dict[str, Any] = {"action": "extend", "nargs": "+" if is_named else 1, "default": []}
    add("--augment", **specs, metavar="SPEC", help="may be repeated")
    add("--clock", type=float, default=0.5, help="how far training is, from 0 to 1 [0.5]")
    add("--start", type=int, default=0, help="the first sample; below 0 counts from the end")
    add("--number", type=int, help="how many samples [all]")
    add("--random", action="store_true", help="in random order")
    add("--random_seed", type=int, help="repeat the same draws [new ones each time]")
    add("--audio_sample_rate", type=int, help="resample first, as training does [do not]")
    add("--output", type=Path, metavar="FOLDER", help="write WAV files, and do not play")
    add("--spectrograms", type=Path, metavar="FOLDER", help="draw PNG files, and do not play")
    add("--force", action="store_true", help="replace files in those folders")
    add("--pipe", action="store_true", help="write the first sample to standard output as WAV")
    add("--quiet", action="store_true", help="do not list the samples")
    flags = parser.parse_args(words)
    if flags.random_seed is None:
        flags.random_seed = int(np.random.default_rng().integers(2**31))
    limits = {
        "clock": (0, 1),
        "number": (1, 1 if flags.pipe else sys.maxsize),
        "random_seed": (0, sys.maxsize),
        "audio_sample_rate": (1000, 768_000),
    }
    for name, (least, most) in limits.items():
        if (value := getattr(flags, name)) is not None and not least <= value <= most:
            bounds = f"at least {least}" if most == sys.maxsize else f"from {least} to {most}"
            parser.error(f"--{name} must be {bounds}, not {value}")
    return flags


def main(argv: Sequence[str] | None = None) -> None:
    flags = _parse(argv)
    pipe = sys.stdout.buffer if flags.pipe else None
    with redirect_stdout(sys.stderr) if pipe else nullcontext():
        run_command(lambda: _run(flags, pipe))
