"""flags.txt and alphabet.txt, which Coqui STT and users' scripts read beside checkpoints."""

import itertools
import json
from contextlib import suppress
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.base.files import write_atomically
from coqui_stt_training.config.saved import flags_to_save
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.models.spec import ModelSpec
from coqui_stt_training.text.alphabet import Alphabet


def write_sidecars(folder: Path, spec: ModelSpec, config: SttConfig) -> None:
    model = vars(spec) | {
        "model_type": spec.model_type,
        "bytes_output_mode": spec.alphabet.bytes_mode,
    }
    flags = flags_to_save(config, model, spec.settings_from(config))
    write_atomically(folder / "flags.txt", json.dumps(flags, indent=2, default=str))
    _write_alphabet(folder / "alphabet.txt", spec.alphabet.characters)


def _write_alphabet(path: Path, alphabet: Alphabet) -> None:
    content = alphabet.file_content()
    if path.exists():
        with suppress(DataError):
            if (
                path.read_bytes() == content
                or Alphabet.from_file(path, size_hint=alphabet.size) == alphabet
            ):
                return
        spares = (path.with_name(f"alphabet.{number}.txt") for number in itertools.count(1))
        spare = next(spare for spare in spares if not spare.exists())
        write_atomically(spare, path.read_bytes())
        log.warn(f"{path} did not describe this model. It is kept as {spare.name}.")
    write_atomically(path, content)
