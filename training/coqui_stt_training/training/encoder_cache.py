"""Runs an encoder's frozen layers once on each clip, and keeps their outputs on disk in 16 bits."""

import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

import numpy as np

from coqui_stt_training.augmentation.distortion import distorted
from coqui_stt_training.augmentation.warping import speed_perturbed
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.features.cache import FeatureCache
from coqui_stt_training.features.front_ends import Floats
from coqui_stt_training.manifests.clip_audio import load_audio
from coqui_stt_training.manifests.sample import Dataset, Sample
from coqui_stt_training.models.cached_layers import CACHE_FOLDER, CachedLayers, Parts
from coqui_stt_training.planning.cache_room import cache_prefix
from coqui_stt_training.planning.settings import Settings
from coqui_stt_training.training.feature_source import FeatureSource

_BATCH_SECONDS, _MOST_BATCH_CLIPS = 30, 50

_Missing = tuple[Floats, dict[str, bytes]]
"""A clip's audio, and the key of each of its parts that is not cached yet."""


class EncoderCache(FeatureSource):
    """Only `fill` adds to the cache, so its size is as planned. Other clips are run at each use."""

    front_end: CachedLayers
    _on_disk: FeatureCache

    def __init__(self, front_end: CachedLayers, settings: Settings, worker: int) -> None:
        super().__init__(front_end, settings, "")
        self.copies, self._epochs_to_keep = front_end.copies, 0
        prefix = cache_prefix(settings.data.feature_cache, settings.checkpoints.save_checkpoint_dir)
        self._on_disk = FeatureCache(f"{prefix}.{worker}", "", front_end.layer_width, "<f2")

    def speeds(self, sample: Sample) -> list[float]:
        return [self._speed_of(copy, sample) for copy in range(self.copies)]

    def _speed_of(self, copy: int, sample: Sample) -> float:
        """With a perturbation of 0.1, the copies have the speeds 1, 0.9, 1.1, 0.95 and 1.05.

        Half of the clips start with the faster one, so that any number of copies is balanced.
        """
        sign = -1 if (copy + draw_of(sample)) % 2 else 1
        return 1 + sign * self._perturbation / ((copy + 1) // 2) if copy else 1.0

    def audio(self, sample: Sample, speed: float) -> tuple[Floats, int]:
        """A copy at another speed is distorted too, in the same way whenever it is made."""
        rate = self.front_end.sample_rate
        audio = speed_perturbed(load_audio(sample, rate), speed)
        if speed != 1:
            generator = np.random.default_rng([draw_of(sample), round(1000 * speed)])
            audio = distorted(audio, rate, generator)
        return audio, rate

    def stored_features(self, sample: Sample, speed: float = 1.0) -> Floats:
        return self.front_end.joined(self._parts(sample, speed, self.front_end.parts))

    def voice_features(self, sample: Sample) -> Floats:
        name = self.front_end.voice_part
        return self._parts(sample, 1.0, [name])[name].astype(np.float32)

    def _parts(self, sample: Sample, speed: float, names: Sequence[str]) -> Parts:
        keys = self._keys(sample, speed, names).items()
        parts = {name: one for name, key in keys if (one := self._on_disk.read(key)) is not None}
        if len(parts) == len(names):
            return parts
        (parts,) = self.front_end.parts_of([self.audio(sample, speed)[0]], names)
        return {name: parts[name].astype(np.float16) for name in names}

    def _keys(self, sample: Sample, speed: float, names: Sequence[str]) -> dict[str, bytes]:
        sound = "" if speed == 1 else " distorted"
        described = (f"{name} {self.front_end.digests[name]}{sound}" for name in names)
        keys = self._on_disk.keys(sample, speed, described)
        return dict(zip(names, keys, strict=True)) if keys else {}

    def fill(self, clips: Dataset, copy: int = 0) -> Iterator[int]:
        """Cache what one copy of the clips still lacks, and yield how many of them are done.

        A batch is stored whole or not at all, so a resumed run forms the same later batches.
        """
        batch: list[_Missing] = []
        met: set[bytes] = set()
        for done, row in enumerate(np.argsort(clips.seconds, kind="stable"), 1):
            sample = clips.samples[row]
            speed = self._speed_of(copy, sample)
            keys = self._keys(sample, speed, self.front_end.parts_to_cache(speed)).items()
            if missing := {n: key for n, key in keys if not (key in met or key in self._on_disk)}:
                met.update(missing.values())
                # The loader meets a bad clip again, and then applies --on_bad_samples.
                with suppress(DataError):
                    batch.append((self.audio(sample, speed)[0], missing))
            seconds = sum(len(audio) for audio, _ in batch) / self.front_end.sample_rate
            if seconds >= _BATCH_SECONDS or len(batch) == _MOST_BATCH_CLIPS or done == len(clips):
                self._encode(batch)
                batch = []
                yield done

    def _encode(self, batch: Sequence[_Missing]) -> None:
        if batch:
            audio, keys = zip(*batch, strict=True)
            outputs = zip(self.front_end.parts_of(audio, set().union(*keys)), keys, strict=True)
            self._on_disk.write({k: parts[n] for parts, own in outputs for n, k in own.items()})


def draw_of(sample: Sample) -> int:
    """Return a random number that stays with a clip when its corpus grows or moves."""
    return zlib.crc32(ascii((PurePath(sample.path).name, sample.offset)).encode())


def discard_encoder_cache(save_folder: Path) -> None:
    shutil.rmtree(save_folder / CACHE_FOLDER, ignore_errors=True)
