"""What every importer does with its reader's rows: clean, convert, filter, write and account."""

import json
import operator
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.base.files import csv_bytes, write_atomically
from coqui_stt_training.base.log import counted
from coqui_stt_training.base.progress import Progress
from coqui_stt_training.importers.clips import AudioRules, Prepared, Source, Unusable
from coqui_stt_training.importers.corpus import Corpus, Row, Skipped, Utterance
from coqui_stt_training.importers.output import ManifestWriter, origin_of
from coqui_stt_training.importers.transcripts import TextRules
from coqui_stt_training.importers.wav_names import name_wav_files
from coqui_stt_training.importers.workers import map_in_processes
from coqui_stt_training.text.lines import readable_path

SKIPPED_FORMAT_VERSION = 1

_COLUMNS = ("wav_filename", "wav_filesize", "transcript", "speaker")
# The finest frames of any model: no clip with fewer of them than CTC needs can be trained on.
_WINDOW_SECONDS, _STEP_SECONDS = 0.032, 0.02
_UNFIT_FOR_A_CELL = re.compile("[\0\n\r\ud800-\udfff]")


@dataclass(frozen=True)
class Settings:
    folder: Path
    text: TextRules
    audio: AudioRules
    convert: bool
    workers: int
    force: bool = False
    too_long_manifest: Path | None = None


class _Entry(NamedTuple):
    row: Utterance
    cleaned: str
    transcript: str

    @property
    def source(self) -> Source:
        row = self.row
        return Source(readable_path(row.audio), row.offset, row.duration, row.channel)


_Kept = tuple[_Entry, Prepared]


def import_corpus(corpus: Corpus, settings: Settings) -> None:
    writer = ManifestWriter(settings.folder, origin_of([corpus.root], settings.folder))
    if not settings.force:
        writer.refuse_to_replace_others(corpus.manifests)
    cleaning = replace(
        settings.text.cleaning, locale=settings.text.cleaning.locale or corpus.locale
    )
    text = replace(
        settings.text,
        cleaning=cleaning.fitted_to(row.text for rows in corpus.manifests.values() for row in rows),
        drop_noise_tags=corpus.drop_noise_tags,
        ascii_only=settings.text.ascii_only or corpus.ascii_only,
    )
    entries = {name: list(_with_transcripts(rows, text)) for name, rows in corpus.manifests.items()}
    # Another corpus's WAV files may have the same names as this one's.
    resume = not any(map(writer.had_another_origin, corpus.manifests))
    clips = _prepare_clips(corpus, entries, settings, resume)
    outcomes = {name: _sort_out(each, clips, corpus, settings) for name, each in entries.items()}
    has_rows = any(kept for kept, _ in outcomes.values())
    if has_rows:
        for name, (kept, _) in outcomes.items():
            writer.write(name, *_table(kept, settings.folder / name, corpus.absolute_paths))
    # Only now is anything said, so that `| head` cannot leave some manifests old and some new.
    for name, (kept, skipped) in outcomes.items():
        _account(settings.folder / name, kept, skipped)
    imported = {entry.source: entry for kept, _ in outcomes.values() for entry, _ in kept}
    text.report((entry.row.text, entry.cleaned) for entry in imported.values())
    if settings.too_long_manifest:
        _save_too_long(settings.too_long_manifest, entries, clips, settings)
    if not has_rows:
        raise DataError(
            f"No row of {corpus.root} could be imported, so no manifest was written. "
            "Check the folder, and the reasons above."
        )
    if corpus.advice:
        log.info(corpus.advice)


def _with_transcripts(rows: list[Row], rules: TextRules) -> Iterator[_Entry | Skipped]:
    first_lines: dict[Source, int] = {}
    for row in rows:
        if isinstance(row, Skipped):
            yield row
        elif _UNFIT_FOR_A_CELL.search(readable_path(row.audio + row.speaker)):
            yield row.skipped("malformed_row", "a manifest cannot hold this path or speaker")
        elif isinstance(transcript := rules.transcript(row), Skipped):
            yield transcript
        elif (source := (entry := _Entry(row, *transcript)).source) in first_lines:
            yield row.skipped("duplicate", f"line {first_lines[source]} has the same audio")
        else:
            first_lines[source] = row.line
            yield entry


def _prepare_clips(
    corpus: Corpus, entries: dict[str, list[_Entry | Skipped]], settings: Settings, resume: bool
) -> dict[Source, Prepared | Unusable]:
    """Each clip once, however many manifests list it."""
    wanted = (entry for each in entries.values() for entry in each if isinstance(entry, _Entry))
    stems = {entry.source: entry.row.wav_stem for entry in wanted}
    targets: dict[Source, str] = {}
    # A manifest cannot name a channel, so one is written out even under --no_convert.
    if new := {s: stem for s, stem in stems.items() if settings.convert or s.channel is not None}:
        paths = {row.audio for rows in corpus.manifests.values() for row in rows}
        originals = (path for path in paths if path and "\0" not in path)
        targets = name_wav_files(new, originals, settings.folder, settings.audio.rate)
    rules = replace(settings.audio, trim_silence=corpus.trim_silence, resume=resume)
    tasks = [(source, targets.get(source)) for source in stems]
    label = "Converting audio" if settings.convert else "Measuring audio"
    with Progress(label, len(tasks), show=bool(tasks)) as progress:
        results = map_in_processes(rules.prepare, tasks, settings.workers, progress)
    if resumed := sum(isinstance(result, Prepared) and result.was_resumed for result in results):
        log.info(f"Kept {counted(resumed, 'clip')} that an earlier run converted.")
    return dict(zip(stems, results, strict=True))


def _sort_out(
    entries: list[_Entry | Skipped],
    clips: dict[Source, Prepared | Unusable],
    corpus: Corpus,
    settings: Settings,
) -> tuple[list[_Kept], list[Skipped]]:
    kept, skipped = [], []
    for entry in entries:
        if isinstance(entry, Skipped):
            skipped.append(entry)
        elif isinstance(clip := clips[entry.source], Unusable):
            skipped.append(entry.row.skipped(*clip))
        elif fault := settings.audio.length_fault(clip.seconds) or _too_quick(entry, clip, corpus):
            skipped.append(entry.row.skipped(*fault))
        else:
            kept.append((entry, clip))
    return kept, skipped


def _too_quick(entry: _Entry, clip: Prepared, corpus: Corpus) -> Unusable | None:
    text = entry.transcript
    frames = len(text) + sum(map(operator.eq, text, text[1:]))
    for_ctc = _WINDOW_SECONDS + (frames - 1) * _STEP_SECONDS
    if clip.seconds + 1e-9 >= max(for_ctc, len(text) * corpus.seconds_per_character):
        return None
    return Unusable("too_few_frames", f"{clip.seconds:.2f} s for {counted(len(text), 'character')}")


def _table(
    kept: list[_Kept], manifest: Path, absolute: bool
) -> tuple[Sequence[str], list[Sequence[object]]]:
    """Audio outside the manifest's folder gets an absolute path, so that either can be moved."""
    base = readable_path(manifest.parent).rstrip(os.sep) + os.sep
    has_segments = any(clip.source.offset is not None for _, clip in kept)
    rows: list[Sequence[object]] = []
    for entry, clip in kept:
        path = clip.source.path if absolute else clip.source.path.removeprefix(base)
        times = ["" if time is None else f"{time:.10g}" for time in clip.source[1:3]]
        speaker = readable_path(entry.row.speaker)
        rows.append([path, clip.size, entry.transcript, speaker, *times * has_segments])
    return (*_COLUMNS, *("offset", "duration") * has_segments), rows


def _account(manifest: Path, kept: list[_Kept], skipped: list[Skipped]) -> None:
    minutes = sum(clip.seconds for _, clip in kept) / 60
    length = f"{minutes:.1f} min" if minutes < 120 else f"{minutes / 60:,.1f} h"
    speakers = len({entry.row.speaker for entry, _ in kept} - {""})
    (log.info if kept else log.warn)(
        f"{manifest}: imported {len(kept):,} of {counted(len(kept) + len(skipped), 'row')}, "
        f"{length}, {counted(speakers, 'speaker')}"
    )
    listing = manifest.with_suffix(".skipped.jsonl")
    if not skipped:
        listing.unlink(missing_ok=True)
        return
    records = ({"format_version": SKIPPED_FORMAT_VERSION, **asdict(row)} for row in skipped)
    lines = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)
    write_atomically(listing, lines.encode("utf-8", "backslashreplace"))
    for kind, count in Counter(row.kind for row in skipped).most_common():
        first = next(row for row in skipped if row.kind == kind)
        place = Path(first.source).name + f":{first.line}" * bool(first.line)
        log.info(f"  {count:,} {kind}, such as {place}: {first.detail}")
    log.info(f"  Skipped rows are listed in {listing.name}.")


def _save_too_long(
    path: Path,
    entries: dict[str, list[_Entry | Skipped]],
    clips: dict[Source, Prepared | Unusable],
    settings: Settings,
) -> None:
    rows = [
        (entry, clip)
        for each in entries.values()
        for entry in each
        if isinstance(entry, _Entry)
        and isinstance(clip := clips[entry.source], Prepared)
        and 0 < settings.audio.max_seconds < clip.seconds
    ]
    header, cells = _table(rows, path, absolute=False)
    write_atomically(path, csv_bytes([header, *cells]))
    log.info(f"Listed {counted(len(rows), 'row')} over --max_sec in {path}.")
