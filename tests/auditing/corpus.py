"""Small corpora for the audit's tests."""

import string
import zlib

import numpy as np

from tests.support import write_wav

HEADER = "wav_filename,transcript,speaker,offset,duration"
TEXT = "hello world"


def noise(path, seconds=1.0, *, level=0.3, rate=16000):
    """A clip that differs from every clip of another name."""
    random = np.random.default_rng(zlib.crc32(path.name.encode("utf-8", "surrogateescape")))
    write_wav(path, (level * random.uniform(-1, 1, round(seconds * rate))).clip(-1, 1), rate)
    return path.name


def manifest(path, rows):
    path.write_text("\n".join([HEADER, *rows]) + "\n", encoding="utf-8")
    return str(path)


def good_rows(folder, count, stem="good"):
    return [f"{noise(folder / f'{stem}{index}.wav')},{TEXT}" for index in range(count)]


def english(folder, *extra):
    labels = [" ", *string.ascii_lowercase, *extra]
    (folder / "labels.txt").write_text("\n".join(labels), encoding="utf-8")
    return str(folder / "labels.txt")


def every_fault(folder):
    """Flags for a run with every fault of a row, and the manifest and line of each by kind."""
    (folder / "empty.wav").touch()
    (folder / "text.wav").write_text("not audio")
    noise(folder / "cut.wav")
    (folder / "cut.wav").write_bytes((folder / "cut.wav").read_bytes()[:9000])

    def clip(name, text=TEXT, seconds=1.0, **options):
        return f"{noise(folder / f'{name}.wav', seconds, **options)},{text}"

    train = {
        "missing_audio": f"absent.wav,{TEXT}",
        "empty_audio": f"empty.wav,{TEXT}",
        "truncated_audio": f"cut.wav,{TEXT}",
        "undecodable_audio": f"text.wav,{TEXT}",
        "misplaced_audio": f"good0.wav,{TEXT},,5,1",
        "oversized_audio": f"good0.wav,{TEXT},,0,4000",
        "malformed_row": f"good0.wav,{TEXT},,,,too,many",
        "forbidden_path": clip("private"),
        "empty_transcript": clip("wordless", ""),
        "unknown_characters": clip("markup", "<b>hi</b> ß"),
        "too_few_frames": clip("hurried", "ll" * 13),
        "outside_duration": clip("blip", seconds=0.05),
        "duplicate": f"good1.wav,{TEXT}",
        "silence": clip("silent", level=0),
        "clipping": clip("loud", level=3),
        "outlying_length": clip("long", " ".join([TEXT] * 6), 6),
        "outlying_speaking_rate": clip("slow", "a"),
        "duration_mismatch": clip("overstated", f"{TEXT},,,2"),
        "mixed_sample_rates": clip("phone", rate=8000),
        "mixed_normalisation": clip("decomposed", "he\u0301llo world"),
    }
    dev = {"shared_audio": f"good2.wav,{TEXT}", "shared_speaker": clip("again", f"{TEXT},ann")}
    good = [*good_rows(folder, 12), clip("composed", "héllo world,ann")]
    flags = {
        "train_files": manifest(folder / "train.csv", [*train.values(), *good]),
        "dev_files": manifest(folder / "dev.csv", dev.values()),
        "alphabet_config_path": english(folder, "é"),
        "forbid_audio_path_contains": "private.wav",
        "min_duration": 0.1,
    }
    places = {kind: (flags["train_files"], line) for line, kind in enumerate(train, 2)}
    places |= {kind: (flags["dev_files"], line) for line, kind in enumerate(dev, 2)}
    places["duplicate"] = (flags["train_files"], len(train) + 3)  # the later of the two
    return flags, places


def as_arguments(flags):
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))]
