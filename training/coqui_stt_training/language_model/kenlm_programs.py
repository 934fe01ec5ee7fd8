"""Hands a corpus to KenLM's `lmplz`, which sorts on disk and so has no size limit."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError, SttError
from coqui_stt_training.language_model.recipe import Recipe

# KenLM splits on white space, so the space of a character model needs another name there.
SPACE = "<space>"
_QUOTED_LINES = 6


def find_program(folder: Path | None, name: str) -> str:
    program = shutil.which(name, path=folder.resolve()) if folder else None
    if program is None:
        raise FlagError(
            f"--kenlm_bins {folder} has no program `{name}`. Give the folder of KenLM's compiled "
            "programs, or leave the flag out to use the built-in estimator."
        )
    return program


def as_line(units: Iterable[str]) -> str:
    return " ".join([SPACE if unit == " " else unit for unit in units]) + "\n"


def estimate_arpa(text: Path, vocabulary: Iterable[str], recipe: Recipe) -> Path:
    """Works in the folder of `text`."""
    arpa, words = text.with_name("lm.arpa"), text.with_name("vocabulary.txt")
    words.write_text(as_line(vocabulary), encoding="utf-8")
    arguments = ["--order", str(recipe.order), "--memory", recipe.kenlm_memory]
    arguments += ["--temp_prefix", f"{text.parent}/", "--text", str(text), "--arpa", str(arpa)]
    arguments += ["--limit_vocab_file", str(words), "--prune", *map(str, recipe.prune_counts)]
    arguments += ["--discount_fallback"] * recipe.discount_fallback
    _run(recipe, "lmplz", arguments, text.parent)
    return arpa


def build_binary(arpa: Path, recipe: Recipe) -> Path:
    binary, layout = arpa.with_name("lm.binary"), recipe.layout
    arguments = ["-v", "-S", recipe.kenlm_memory]
    if layout.pointer_bits and not recipe.probing:
        arguments += ["-a", str(layout.pointer_bits)]
    if layout.quantiser_bits and not recipe.probing:
        arguments += ["-q", str(layout.quantiser_bits)]
    kind = "probing" if recipe.probing else "trie"
    _run(recipe, "build_binary", [*arguments, kind, str(arpa), str(binary)], arpa.parent)
    return binary


def _run(recipe: Recipe, name: str, arguments: list[str], scratch: Path) -> None:
    log.info(f"Running KenLM's {name}...")
    printed = []
    with subprocess.Popen(
        [find_program(recipe.kenlm_bins, name), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                printed.append(line.rstrip())
                if line.startswith("==="):  # the title of a stage
                    log.info(line.strip("= \n"))
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise SttError(
            f"KenLM's {name} failed with status {process.returncode}. If memory ran out, or the "
            f"disk of {scratch.parent}, lower --max_arpa_memory or raise --arpa_prune. Its last "
            "words were:\n" + "\n".join(printed[-_QUOTED_LINES:])
        )
