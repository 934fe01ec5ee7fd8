"""The audit: every check in one pass, with nothing written and nothing raised for bad data."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from coqui_stt_training.auditing import findings as kinds
from coqui_stt_training.auditing import row_checks
from coqui_stt_training.auditing.augmentation_checks import check_recordings
from coqui_stt_training.auditing.findings import Finding, Findings, Group
from coqui_stt_training.auditing.measure import measure_clips, measure_lengths
from coqui_stt_training.auditing.model_checks import CheckedModel, check_model, check_scorer
from coqui_stt_training.auditing.output_checks import check_outputs
from coqui_stt_training.auditing.quality_checks import check_quality
from coqui_stt_training.auditing.source import Role, Source
from coqui_stt_training.base.log import counted
from coqui_stt_training.checkpoints.model_choice import choose_model
from coqui_stt_training.checkpoints.starting_point import Purpose
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.augmentation.pipeline import Augmenter, refuse_missing_domains
from coqui_stt_training.data.augmentation.spec import parse_augmentations
from coqui_stt_training.data.manifest import check_source


@dataclass(frozen=True)
class Audit:
    sets: dict[Role, list[str]]
    """The manifests of each role, as typed."""
    sources: dict[str, Source]
    model: CheckedModel
    findings: Findings
    skips_bad_rows: bool

    @property
    def refusals(self) -> list[Group]:
        """The findings that keep the run from starting."""
        if self.skips_bad_rows:
            return self.findings.having("fatal")
        return self.findings.having("fatal", "bad row")


def run_audit(config: SttConfig, purpose: Purpose) -> Audit:
    """With --skip_data_audit, only what the durations and the row filters need."""
    sets: dict[Role, list[str]] = {"train": [], "dev": [], "metrics": []}
    if purpose == "train":
        sets = {role: getattr(config, f"{role}_files") for role in sets}
    sets["test"] = config.test_files
    names = list(dict.fromkeys(name for manifests in sets.values() for name in manifests))
    for name in names:
        check_source(name)
    trains = bool(sets["train"])
    augmenter = Augmenter(parse_augmentations(config.augment if trains else ()), config.random_seed)
    findings = Findings()
    with _without_cycle_collection():
        sources = {
            name: Source.read(name, [role for role in sets if name in sets[role]], findings)
            for name in names
        }
    model = _check_all(config, purpose, list(sources.values()), augmenter, findings)
    audit = Audit(sets, sources, model, findings, config.on_bad_samples == "skip")
    _check_for_empty_sets(audit)
    return audit


def _check_all(
    config: SttConfig,
    purpose: Purpose,
    sources: list[Source],
    augmenter: Augmenter,
    findings: Findings,
) -> CheckedModel:
    def transcripts() -> Iterator[str]:
        return (text for source in sources for text in source.transcripts)

    if config.skip_data_audit:
        choice = choose_model(config, purpose, transcripts)
        model = CheckedModel(choice, choice.spec, choice.spec.alphabet)
    else:
        model = check_model(config, purpose, transcripts, findings)
    refuse_missing_domains(augmenter.augmentations, model.spec.front_end, model.spec.model_type)
    measure = measure_lengths if config.skip_data_audit else measure_clips
    for source in sources:
        source.measurements, failures = measure(
            source.name, source.samples, show_progress=config.show_progressbar
        )
        row_checks.check_audio(source, failures, config, findings)
        row_checks.check_paths(source, config.forbid_audio_path_contains, findings)
    if config.skip_data_audit:
        return model
    row_checks.check_transcripts(sources, model.alphabet, findings)
    for source in sources:
        resample = config.normalize_sample_rate or "train" not in source.roles
        row_checks.check_frames(source, model.spec, model.alphabet, resample, findings)
    check_quality(sources, model.alphabet, findings)
    check_recordings(augmenter, config, findings)
    check_scorer(config, model.alphabet, findings)
    check_outputs(config, model.spec, purpose == "train" and bool(config.train_files), findings)
    return model


def _check_for_empty_sets(audit: Audit) -> None:
    for source in audit.sources.values():
        if not source.is_readable or source.usable.any():
            continue
        if not source.row_count:
            audit.findings.add(kinds.EMPTY_SET, Finding("no rows below the header", source.name))
        elif audit.skips_bad_rows or (not source.malformed_rows and source.filtered.all()):
            detail = f"nothing is left of its {counted(source.row_count, 'row')}"
            audit.findings.add(kinds.EMPTY_SET, Finding(detail, source.name))


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Rows hold no cycles, and searching a growing million of them for some is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
