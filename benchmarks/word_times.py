"""Compare `align`'s word times with those that a person set in Praat.

python benchmarks/word_times.py AUDIO TEXTGRID [AUDIO TEXTGRID ...] -- MODEL FLAGS

Each TextGrid needs a tier named `word`.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from coqui_stt_training import align
from coqui_stt_training.annotations.reading import read_annotations
from coqui_stt_training.base.files import csv_bytes


def main():
    split = sys.argv.index("--")
    recordings, grids = sys.argv[1:split:2], sys.argv[2:split:2]
    by_person = [read_annotations(Path(grid)).tier("word").written for grid in grids]
    texts = (" ".join(word.text for word in words) for words in by_person)
    rows = zip((Path(path).absolute() for path in recordings), texts, strict=True)
    errors = {"inner": [], "first": [], "last": []}
    with tempfile.TemporaryDirectory() as folder:
        (manifest := Path(folder, "all.csv")).write_bytes(csv_bytes([("file", "text"), *rows]))
        flags = ["--src", str(manifest), "--output_dir", folder, "--output_format", "json"]
        align.main([*flags, "--log_level", "2", *sys.argv[split + 1 :]])
        for recording, words in zip(recordings, by_person, strict=True):
            ours = json.loads(Path(folder, f"{Path(recording).stem}.json").read_text())["words"]
            pairs = list(zip(ours, words, strict=True))
            starts = [1000 * (one["start"] - word.start) for one, word in pairs]
            ends = [1000 * (one["end"] - word.end) for one, word in pairs]
            errors["first"].append(starts[0])
            errors["last"].append(ends[-1])
            errors["inner"] += [(a + b) / 2 for a, b in zip(starts[1:], ends, strict=False)]
    for name, values in errors.items():
        print(name, np.round(values), f"mean {np.mean(values):.0f} ms")
    print(f"mean absolute error {abs(np.concatenate([*errors.values()])).mean():.0f} ms")


if __name__ == "__main__":
    main()
