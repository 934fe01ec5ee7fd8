"""From flags to the data and the model of a run, by way of the audit."""

import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

from coqui_stt_training.auditing.audit import Audit, run_audit
from coqui_stt_training.auditing.bad_samples import BadSamples
from coqui_stt_training.auditing.cache import cache_folder, short_hash
from coqui_stt_training.auditing.output_checks import (
    is_same_file,
    obstacle_to_file,
    refuse_bad_output_names,
)
from coqui_stt_training.auditing.report import write_report
from coqui_stt_training.auditing.run_files import SKIPPED_LIST, PauseFlag, SkippedList
from coqui_stt_training.auditing.summary import describe_totals, log_audit
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import AuditRefused, FlagError
from coqui_stt_training.base.log import counted
from coqui_stt_training.checkpoints.model_choice import ModelChoice
from coqui_stt_training.checkpoints.starting_point import Purpose
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.sample import Dataset


@dataclass(frozen=True)
class Prepared:
    choice: ModelChoice
    train: list[Dataset]
    dev: list[Dataset]
    metrics: list[Dataset]
    test: list[Dataset]
    bad_samples: BadSamples


def prepare(config: SttConfig, purpose: Purpose, *, is_chief: bool = True) -> Prepared:
    """Audit the run, and return what it may use. Raises AuditRefused after logging every error."""
    _check_flags(config)
    if not is_chief:
        config = config.overriding({"audit_report": "", "test_output_file": ""})
    audit = run_audit(config, purpose)
    log_audit(audit)
    _report(config, audit)
    # An evaluation says nothing about the training data, and may not own the model's folder.
    save_folder = config.save_checkpoint_dir if purpose == "train" and is_chief else ""
    pause_flag = PauseFlag(save_folder, {f"{role}_files": n for role, n in audit.sets.items()})
    if audit.refusals or audit.model.choice is None:
        reason = _explain_refusal(audit)
        pause_flag.write(reason, audit.refusals)
        raise AuditRefused(reason)
    skipped_list = _list_skipped_rows(config, audit, save_folder)
    pause_flag.clear()
    if not config.skip_data_audit:
        how = " without the bad rows" if audit.findings.having("bad row") else ""
        log.info(f"The audit passed{how}: {describe_totals(audit)}.")
    train, dev, metrics, test = (
        [audit.sources[name].dataset(name) for name in audit.sets[role]]
        for role in ("train", "dev", "metrics", "test")
    )
    bad_samples = BadSamples(audit.skips_bad_rows, skipped_list, pause_flag)
    return Prepared(audit.model.choice, train, dev, metrics, test, bad_samples)


def _check_flags(config: SttConfig) -> None:
    refuse_bad_output_names(config)
    if 0 < config.max_duration < config.min_duration:
        raise FlagError(
            f"--min_duration {config.min_duration} is above --max_duration "
            f"{config.max_duration}. Change one of them."
        )


def _report(config: SttConfig, audit: Audit) -> None:
    if not config.audit_report:
        return
    if config.skip_data_audit:
        log.warn("--audit_report has no effect with --skip_data_audit.")
    elif not obstacle_to_file(Path(config.audit_report)):
        write_report(audit, Path(config.audit_report))
        log.info(f"Wrote the audit's report to {config.audit_report}.")


def _explain_refusal(audit: Audit) -> str:
    errors = ", ".join(f"{g.kind.title.lower()} ({g.count:,})" for g in audit.refusals)
    remedy = "Mend these and start again"
    if not audit.findings.having("fatal"):
        remedy += ", or add --on_bad_samples skip to leave the rows out"
    return f"The audit refused to start: {errors}. {remedy}."


def _list_skipped_rows(config: SttConfig, audit: Audit, save_folder: str) -> SkippedList:
    skipped_list = SkippedList(_place_for_skipped_list(config, audit, save_folder))
    skipped_list.start(audit.findings.having("bad row", "filtered"))
    total = sum(source.row_count for source in audit.sources.values())
    if skipped := total - sum(int(source.usable.sum()) for source in audit.sources.values()):
        log.warn(f"Skipping {skipped:,} of {counted(total, 'row')}, listed in {skipped_list.path}.")
    return skipped_list


def _place_for_skipped_list(config: SttConfig, audit: Audit, save_folder: str) -> Path:
    """In the save folder, or beside the command's other output, or else out of the way."""
    places = [Path(save_folder, SKIPPED_LIST)] if save_folder else []
    for output in map(Path, filter(None, (config.test_output_file, config.audit_report))):
        if output.is_file() or not output.exists():
            places.append(output.with_name(f"{output.stem}.{SKIPPED_LIST}"))
    manifests = "\0".join(str(Path(name).absolute()) for name in audit.sources)
    name = f"{short_hash(manifests).hex()}.{SKIPPED_LIST}"
    for place in [*places, cache_folder() / name]:
        is_an_input = any(is_same_file(place, manifest) for manifest in audit.sources)
        if not is_an_input and not obstacle_to_file(place):
            return place
    return Path(tempfile.gettempdir(), f"coqui-stt-{secrets.token_hex(8)}.{SKIPPED_LIST}")
