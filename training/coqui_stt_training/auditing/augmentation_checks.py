"""Whether the recordings that --augment names can be read."""

from coqui_stt_training.auditing import findings as kinds
from coqui_stt_training.auditing.findings import Finding, Findings
from coqui_stt_training.auditing.measure import measure_clips
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.augmentation.pipeline import Augmenter
from coqui_stt_training.data.formats.recording import REMEDIES


def check_recordings(augmenter: Augmenter, config: SttConfig, findings: Findings) -> None:
    for source, recordings in augmenter.recordings.items():
        samples = recordings.samples
        measured, failures = measure_clips(source, samples, show_progress=config.show_progressbar)
        for row, (fault, reason) in failures.items():
            detail = f"{reason}. {REMEDIES[fault]}"
            findings.add(kinds.BAD_AUGMENTATION_AUDIO, Finding.about(samples[row], detail))
        if not failures and not measured["amplitude"].any():
            detail = "all of it is silent, and would change nothing. Name other recordings."
            findings.add(kinds.BAD_AUGMENTATION_AUDIO, Finding(detail, source))
