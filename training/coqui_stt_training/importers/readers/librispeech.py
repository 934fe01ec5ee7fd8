"""Import LibriSpeech or Mini LibriSpeech."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.importers.command import make_parser, run_importer
from coqui_stt_training.importers.corpus import (
    Corpus,
    Row,
    Utterance,
    first_word_and_rest,
    malformed,
    numbered_lines,
    visible,
)
from coqui_stt_training.importers.fetching import Archive, find_or_fetch

# The checksums are those that torchaudio.datasets.LIBRISPEECH checks.
_SETS = {
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
    "train-other-500": "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "test-other": "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
}
_MINI_SETS = ("train-clean-5", "dev-clean-2")
_KNOWN = (*_SETS, *_MINI_SETS)
_TRANSCRIPTS = "*/*/*.trans.txt"


def read(flags: Namespace) -> Corpus:
    names = _chosen_sets(flags)
    log.info(f"Importing {', '.join(names)}.")
    if len(names) > 1 and (flags.sha256 or not (flags.url or "/").endswith("/")):
        raise FlagError(
            "Each set has its own archive. Give one of --sets with --sha256 or an archive's "
            "--url, or end --url with / for a folder of archives."
        )
    manifests: dict[str, list[Row]] = {}
    for name in names:
        url = f"https://www.openslr.org/resources/{12 if name in _SETS else 31}/{name}.tar.gz"
        archive = Archive(url, _SETS.get(name))
        folder = find_or_fetch(flags, [f"LibriSpeech/{name}", name], _TRANSCRIPTS, archive)
        manifests[f"LibriSpeech/librivox-{name}.csv"] = list(_rows(folder))
    return Corpus(folder.parent, manifests, absolute_paths=not flags.relative, ascii_only=True)


def _chosen_sets(flags: Namespace) -> list[str]:
    if flags.sets:
        names = [name for given in flags.sets for name in given.split(",") if name]
        if not names or not set(names) <= set(_KNOWN):
            raise FlagError(f"--sets takes {', '.join(_KNOWN)}; not {' '.join(flags.sets)!r}.")
        return list(dict.fromkeys(names))
    # With a download under way, the sets that are on disk are not yet all that was asked for.
    if any(any(flags.output_dir.glob(f"{name}.tar.gz*")) for name in _SETS):
        return list(_SETS)
    places = [flags.folder, flags.folder / "LibriSpeech"]
    return [n for n in _KNOWN if any((place / n).is_dir() for place in places)] or list(_SETS)


def _rows(folder: Path) -> Iterator[Row]:
    for listing in visible(folder.glob(_TRANSCRIPTS)):
        for number, line in numbered_lines(listing):
            name, text = first_word_and_rest(line)
            if len(parts := name.split("-")) != 3:
                yield malformed(listing, number, line, "SPEAKER-CHAPTER-NUMBER and the text")
                continue
            audio = f"{listing.parent}/{name}.flac"
            stem = f"LibriSpeech/{folder.name}-wav/{'/'.join(parts)}/{name}"
            yield Utterance(str(listing), number, audio, text, parts[0], stem)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(
        __doc__, "where LibriSpeech/ is, or is to be", downloads=True, coqui_cleaning=True
    )
    parser.add_argument(
        "--sets",
        nargs="+",
        metavar="SET",
        help=f"of {', '.join(_KNOWN)} (default: those you have unpacked, or else the first seven)",
    )
    parser.add_argument("--relative", action="store_true", help="write relative audio paths")
    run_importer(parser, read, argv)
