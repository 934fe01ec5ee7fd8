"""--on_bad_samples, for clips that go bad after the audit has passed them."""

import threading

from coqui_stt_training.auditing.findings import FAILED_MID_RUN, Finding, Group
from coqui_stt_training.auditing.run_files import PauseFlag, SkippedList
from coqui_stt_training.auditing.summary import without_control_characters
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import AuditRefused, DataError
from coqui_stt_training.data.sample import Sample


class BadSamples:
    """Safe to call from any thread."""

    def __init__(self, skip: bool, skipped_list: SkippedList, pause_flag: PauseFlag) -> None:
        self._skip = skip
        self._skipped_list = skipped_list
        self._pause_flag = pause_flag
        self._seen: set[tuple[str, int]] = set()
        self._lock = threading.Lock()

    @property
    def count(self) -> int:
        """How many rows have been skipped since the run began."""
        return len(self._seen)

    def report(self, sample: Sample, error: DataError) -> None:
        """Returns if the caller should go on without the sample, and raises AuditRefused if not."""
        finding = Finding.about(sample, str(error).removeprefix(f"{sample.path}: "))
        message = without_control_characters(str(finding))
        with self._lock:
            if not self._skip:
                self._pause_flag.write(message, [Group(FAILED_MID_RUN, [finding])])
                raise AuditRefused(
                    f"{message}\nAdd --on_bad_samples skip to go on without such rows."
                ) from error
            if (sample.manifest, sample.line) in self._seen:
                return
            self._seen.add((sample.manifest, sample.line))
            try:
                self._skipped_list.append(FAILED_MID_RUN, finding)
                listed = f"listed in {self._skipped_list.path}"
            except OSError as failure:
                listed = f"{self._skipped_list.path} cannot be written: {failure.strerror}"
            log.warn(f"Skipping {message} ({self.count:,} since the run began; {listed})")
