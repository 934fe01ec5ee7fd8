"""The labelling stage: a teacher transcribes the unlabelled speech.

The student learns the transcripts and not the frames. So the two may differ in alphabet and frame
rate, and a streaming student may write later than its teacher does.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

from coqui_stt_training.base import log
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.base.files import file_digest
from coqui_stt_training.base.progress import Progress
from coqui_stt_training.batching.batch_plan import subset
from coqui_stt_training.batching.loader import Loader
from coqui_stt_training.decoding.confidence import Calibration
from coqui_stt_training.decoding.settings import Decoding
from coqui_stt_training.hub.base_model import identify
from coqui_stt_training.inference.recognizer import Recognizer, own_scorer_of
from coqui_stt_training.manifests.sample import Dataset
from coqui_stt_training.planning.model import ModelChoice
from coqui_stt_training.planning.stages import LabelStage, StageResult
from coqui_stt_training.planning.teacher import choose_teacher
from coqui_stt_training.stages import label_file
from coqui_stt_training.stages.context import Run, run_stage
from coqui_stt_training.stages.pseudo_labels import Label, choose_labels, label_clips

_CLIPS_BETWEEN_CHECKS = 64
_SECONDS_BETWEEN_SAVES = 120
_BEAM = 32


@run_stage.register
def _label(stage: LabelStage, run: Run, so_far: StageResult) -> StageResult:
    speech, began = run.data.unlabeled, run.clock.seconds()
    assert speech is not None
    model = choose_teacher(stage.teacher)
    file = Path(label_file.FOLDER, f"teacher-{_digest(stage.teacher, model, run)}.csv")
    path = run.plan.folder / file
    stored = label_file.read_labels(path) if path.exists() else []
    labels = [one for one in stored if one.is_of(speech.fingerprints.get(one.clip))]
    wanted = {clip.id for clip in speech.clips.samples}
    limit = stage.share * run.max_seconds
    if stored and limit and run.plan.stages.index(stage) < len(run.plan.done):
        # Training has begun on this part of the speech, so only replaced clips are redone.
        wanted &= {label.clip for label in stored}
    wanted -= {label.clip for label in labels}
    rows = [row for row, clip in enumerate(speech.clips.samples) if clip.id in wanted]
    # Every worker must have read the file before the chief writes it.
    run.replicas.gather(None)
    if rows:
        _label_rows(run, model, rows, labels, path, limit)
    seconds = max(run.replicas.gather(run.clock.seconds() - began)) if limit else 0.0
    return replace(so_far, labels=file.as_posix(), seconds=so_far.seconds + seconds)


def model_labelled_clips(run: Run, path: Path, transcribed: Dataset) -> Dataset:
    """Read the labels that a student should learn, as a set of clips."""
    speech, share = run.data.unlabeled, run.plan.config.unlabeled_share
    assert speech is not None
    stored = label_file.read_labels(path)
    labels = [one for one in stored if one.is_of(speech.fingerprints.get(one.clip))]
    labels = [one._replace(transcript=run.data.text_rules.spoken(one.transcript)) for one in labels]
    clips = choose_labels(labels, speech.clips, transcribed, run.plan.start.spec, share)
    if not len(clips):
        raise DataError(
            f"The student's alphabet spells none of what --teacher {run.plan.config.teacher} "
            f"wrote, which is in {path}. Choose a teacher that knows this language and script."
        )
    log.info(f"Training on {len(clips):,} of the {len(labels):,} labels in {path}.")
    return clips


def _digest(teacher: str, model: ModelChoice, run: Run) -> str:
    """Identify all of a teacher that its labels depend on."""
    assert model.checkpoint is not None
    if model.checkpoint.is_published:
        weights = identify(teacher, "").sha256
    else:
        weights = file_digest(f"{model.checkpoint.prefix}.index")  # It has each tensor's checksum.
    scorer = [file_digest(path)] if (path := own_scorer_of(model)) else []
    described = ascii((weights, model.spec, run.plan.config.frozen_precision, *scorer))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _label_rows(
    run: Run, model: ModelChoice, rows: list[int], labels: list[Label], path: Path, limit: float
) -> None:
    """Add to `labels` and save them, for up to `limit` seconds."""
    config, replicas, speech = run.plan.config, run.replicas, run.data.unlabeled
    assert speech is not None
    began = saved_at = run.clock.seconds()
    teacher = Recognizer(model, Decoding(_BEAM if own_scorer_of(model) else 1), config)
    calibration = teacher.calibration or Calibration.prior()
    progress = Progress("Labelling --unlabeled_files", len(rows), show=config.show_progressbar)
    with Loader(run.data.bad_samples.report) as loader, progress as bar:
        for start in range(0, len(rows), _CLIPS_BETWEEN_CHECKS):
            part = rows[start : start + _CLIPS_BETWEEN_CHECKS]
            shard = replicas.shard_of(subset(speech.clips, part))
            own = label_clips(teacher.network, teacher.decoder, calibration, shard, loader)
            signed = [one._replace(fingerprint=speech.fingerprints[one.clip]) for one in own]
            shards, times = zip(
                *replicas.gather([signed, run.clock.seconds() - began]), strict=True
            )
            labels += [Label(*label) for shard_labels in shards for label in shard_labels]
            bar.update(start + len(part))
            is_last = part[-1] == rows[-1] or 0 < limit < times[0]
            if is_last or run.clock.seconds() - saved_at > _SECONDS_BETWEEN_SAVES:
                if replicas.cluster.is_chief:
                    label_file.write_labels(path, labels, speech.clips)
                saved_at = run.clock.seconds()
            if is_last:
                break
    if part[-1] != rows[-1]:
        log.warn(
            f"--max_time allowed for {start + len(part):,} of the {len(rows):,} segments of "
            "--unlabeled_files, drawn at random. More time would use more."
        )
