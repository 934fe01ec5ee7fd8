"""A quick way through flawless MP3 clips, which is most of the work of importing Common Voice.

PyAV takes a Python step for each frame, and makes the whole import about 50% slower. libsndfile
passes over damage within frames, so the audit and every other command do not use it for MP3.
"""

from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from coqui_stt_training.data.formats import mp3
from coqui_stt_training.data.formats.file_range import byte_range
from coqui_stt_training.data.formats.joined import Part
from coqui_stt_training.data.formats.recording import BLOCK_VALUES, TO_THE_END, BadAudio, Waveform


def decode_flawless_mp3(path: Path) -> tuple[Waveform, int] | None:
    """The mono waveform and its rate, or None for any file that needs the careful reader."""
    from coqui_stt_training.data.formats.sndfile import open_with_sndfile

    if (part := _only_part(path)) is None:
        return None
    with suppress(BadAudio, OSError), path.open("rb") as file, ExitStack() as stack:
        clip = open_with_sndfile(byte_range(file, part.start, part.size), part.size, stack)
        # It may guess the length from the first frame, and is only exact within a single read.
        frames = (clip and clip.frames) or 0
        if clip and part.decodes_to(frames) and 0 < frames * clip.channels <= BLOCK_VALUES:
            waveform = np.concatenate(list(clip.blocks(0, TO_THE_END)))
            return None if clip.has_opposite_phase else (waveform, clip.rate)
    return None


def is_flawless_mp3(path: Path) -> bool:
    return _only_part(path) is not None


def _only_part(path: Path) -> Part | None:
    with suppress(BadAudio, OSError):
        if path.is_file():
            with path.open("rb") as file:
                parts = list(mp3.find_parts(file, mp3.skip_tags(file, 0), path.stat().st_size))
            return parts[0] if len(parts) == 1 and parts[0].frames else None
    return None
