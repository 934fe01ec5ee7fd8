"""Writes an export out of sight, runs it, and only then puts it in place."""

import pkgutil
import shutil
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import SttError
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.exporting import formats
from coqui_stt_training.exporting.card import card_text
from coqui_stt_training.exporting.checking import check
from coqui_stt_training.exporting.plan import Plan
from coqui_stt_training.exporting.source import Source
from coqui_stt_training.exporting.staging import put_in_place, staging_folder, write_archive
from coqui_stt_training.inference.acoustic import AcousticModel
from stt import ClientError


def run_export(config: SttConfig, plan: Plan, acoustic: AcousticModel) -> list[Path]:
    source = Source(acoustic, config)
    log.info("Exporting the model...")
    with staging_folder(plan) as stage:
        for kind, name in plan.models.items():
            # Each format imports its own optional packages.
            write = pkgutil.resolve_name(f"{formats.__name__}.{kind.writer}")
            try:
                check(write(source, stage / name), source)
            except ClientError as error:
                raise SttError(f"{name} does not run, so nothing was exported: {error}") from error
        if plan.card:
            card = card_text(config, next(iter(plan.models)).runtime)
            (stage / plan.card).write_bytes(card.encode("utf-8", "replace"))
        if plan.scorer_copy:
            shutil.copyfile(config.scorer_path, stage / plan.scorer_copy)
        if plan.archive:
            write_archive(stage, plan.archive, plan, config)
            log.info(f"Exported packaged model {plan.archive}")
        put_in_place(stage, plan, config)
    log.info(f"Models exported at {config.export_dir}")
    return [plan.folder / name for name in plan.names] + ([plan.archive] if plan.archive else [])
