"""Import one language of Mozilla Common Voice."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.config.fields import flag
from coqui_stt_training.importers.corpus import Corpus, Line, Row, Utterance
from coqui_stt_training.importers.flags import ImportFlags, absolute_path
from coqui_stt_training.importers.pipeline import importer
from coqui_stt_training.text.cleaning import Cleaning
from coqui_stt_training.text.lines import read_lines

_TABLES = ("test", "dev", "train", "validated", "other")


@dataclass
class CommonVoiceFlags(ImportFlags):
    """Common Voice. FOLDER has the .tsv files"""

    audio_dir: Path | None = flag(None, "The clips. Default: FOLDER/clips.", parse=absolute_path)
    word_marks: str = "remove"
    max_sec: float = 10

    @property
    def output(self) -> Path:
        clips = _clips_folder(self)  # A wrong FOLDER is refused before any output is made.
        return self.output_dir or clips


@importer(CommonVoiceFlags)
def main(flags: CommonVoiceFlags) -> Corpus:
    tables: dict[str, list[Row]] = {}
    locales: set[str] = set()
    for name in _TABLES:
        if (path := flags.folder / f"{name}.tsv").exists():
            tables[name] = list(_rows(path, _clips_folder(flags), locales))
        else:
            log.info(f"There is no {path.name}, so no {name}.csv is written.")
    locale = locales.pop() if len(locales) == 1 else ""
    advice = ""
    if lacking := [name for name in ("train", "dev", "test") if not tables.get(name)]:
        source = flags.output / ("validated.csv" if tables.get("validated") else "other.csv")
        advice = (
            f"This release has no {' or '.join(lacking)} rows. To make your own sets: "
            f"python -m coqui_stt_training.split {shlex.quote(str(source))}"
        )
    if "validated" in tables:
        held_out = [*tables.get("dev", ()), *tables.get("test", ())]
        tables["train-all"] = list(_without(held_out, tables["validated"], locale))
    manifests = {f"{name}.csv": rows for name, rows in tables.items()}
    return Corpus(flags.folder, manifests, locale, seconds_per_character=0.02, advice=advice)


def _clips_folder(flags: CommonVoiceFlags) -> Path:
    if not any((flags.folder / f"{name}.tsv").exists() for name in _TABLES):
        below = [*flags.folder.glob("*/validated.tsv"), *flags.folder.glob("*/*/validated.tsv")]
        example = f", such as {min(below).parent}" if below else ""
        raise DataError(
            f"{flags.folder} holds no train.tsv, validated.tsv or other table of Common Voice. "
            f"Give the folder of one language{example}."
        )
    clips = flags.audio_dir or flags.folder / "clips"
    if not clips.is_dir():
        raise DataError(f"{clips} is not a folder. Give the folder of the clips as --audio_dir.")
    return clips


def _rows(path: Path, clips: Path, locales: set[str]) -> Iterator[Row]:
    """Cells end at tabs and nowhere else: Common Voice does not quote them."""
    source = str(path)
    with closing(read_lines(path)) as all_lines:
        lines = ((number, line) for number, line in enumerate(all_lines, 1) if line.strip())
        number, header = next(lines, (0, "path\tsentence"))
        columns = _column_names(header)
        if not {"path", "sentence"} <= set(columns):
            raise DataError(
                f"{path}:{number}: the header must name the columns path and sentence, with tabs "
                f"between them; it begins {header[:80]!r}. Unpack the table again."
            )
        # Editors trim empty cells off a line's end, but a line that ends in its sentence is cut.
        fewest = min(len(columns), max(columns.index("path") + 1, columns.index("sentence") + 2))
        most = header.count("\t") + 1
        for number, line in lines:
            cells = line.split("\t")
            row = dict(zip(columns, cells, strict=False))
            name = _unquoted(row.get("path", ""))
            if not fewest <= len(cells) <= most or not name:
                yield Line(source, number, line).malformed(f"{len(columns)} cells, with a path")
            elif name.lower() != "path":
                locales.update(filter(None, [_unquoted(row.get("locale", ""))]))
                # The first releases left the extension out.
                stem, extension = name.rsplit(".", 1) if "." in name else (name, "mp3")
                speaker = sys.intern(_unquoted(row.get("client_id", "")))
                audio = f"{clips}/{stem}.{extension}"
                yield Utterance(source, number, audio, row["sentence"], speaker, stem)


def _column_names(header: str) -> list[str]:
    return [re.sub("[ -]", "_", _unquoted(cell).lower()) for cell in header.rstrip().split("\t")]


def _unquoted(cell: str) -> str:
    """For the cells other than sentences, which a spreadsheet may have quoted."""
    return cell.strip().strip('"')


def _without(held_out: list[Row], rows: list[Row], locale: str) -> Iterator[Row]:
    wording = Cleaning(locale, strict=False).clean
    others = [row for row in held_out if isinstance(row, Utterance)]
    speakers = {row.speaker for row in others} - {""}
    sentences = {wording(row.text) for row in others}
    for row in rows:
        if isinstance(row, Utterance) and row.speaker in speakers:
            yield row.skipped("held_out", "the speaker is in dev or test")
        elif isinstance(row, Utterance) and sentences and wording(row.text) in sentences:
            yield row.skipped("held_out", "the sentence is in dev or test")
        else:
            yield row
