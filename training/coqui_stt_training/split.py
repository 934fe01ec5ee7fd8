"""Split manifests into train.csv, dev.csv and test.csv, with no speaker in two of them."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from coqui_stt_training.base.command import run_command


def _size(text: str) -> float:
    try:
        size = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        size = -1
    if not (0 <= size < 1 or (size >= 1 and text.isdecimal())):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a share, such as 0.1 or 10%, or a number of rows"
        )
    return size


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m coqui_stt_training.split", description=__doc__)
    add = parser.add_argument
    add("manifests", nargs="+", type=Path, metavar="MANIFEST", help="CSV or JSON Lines")
    add("--output_dir", type=Path, metavar="DIR", help="(default: split/ beside the first one)")
    for name in ("--dev", "--test"):
        explanation = "a share, or a number of rows; 0 makes no such set (default: 0.1)"
        add(name, type=_size, default=0.1, metavar="SIZE", help=explanation)
    add(
        "--by",
        choices=("speaker", "sentence"),
        default="speaker",
        help="what no two sets may share (default: speaker)",
    )
    add("--random_seed", "--seed", type=int, default=4568, metavar="N", help="(default: 4568)")
    add("--force", action="store_true", help="replace manifests that were edited or are not ours")
    flags = parser.parse_args(argv)
    # pandas is slow to import, and --help needs none of it.
    from coqui_stt_training.importers.splitting import split_manifests

    run_command(
        lambda: split_manifests(
            [path.absolute() for path in flags.manifests],
            flags.output_dir or flags.manifests[0].parent / "split",
            {"dev": flags.dev, "test": flags.test},
            by=flags.by,
            seed=flags.random_seed,
            force=flags.force,
        )
    )


if __name__ == "__main__":
    main()
