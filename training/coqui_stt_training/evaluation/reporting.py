"""Prints the report of each test set, and writes the files that the flags ask for."""

from collections.abc import Sequence
from pathlib import Path

from coqui_stt_training.auditing.output_checks import is_same_file, obstacle_to_file
from coqui_stt_training.auditing.summary import without_control_characters
from coqui_stt_training.base import log
from coqui_stt_training.base.errors import FlagError
from coqui_stt_training.base.files import write_atomically
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.sample import Sample
from coqui_stt_training.evaluation.analysis import (
    Analysis,
    Breakdown,
    format_analysis,
    format_breakdown,
)
from coqui_stt_training.evaluation.columns import column_names, column_values, find_column
from coqui_stt_training.evaluation.report import format_report, in_report_order, write_results
from coqui_stt_training.evaluation.report_page import TestedSet, render_report
from coqui_stt_training.evaluation.results import SetResult
from coqui_stt_training.text.alphabet import Alphabet


def check_report_flags(config: SttConfig) -> None:
    """For before the work starts."""
    if page := config.report_html:
        if Path(page).suffix.lower() not in (".html", ".htm"):
            raise FlagError(f"--report_html {page} must end in .html.")
        others = [*config.test_files, config.test_output_file, config.audit_report]
        if any(is_same_file(page, other) for other in others if other):
            raise FlagError(f"--report_html {page} is another flag's file. Choose another name.")
        if obstacle := obstacle_to_file(Path(page)):
            raise FlagError(f"--report_html {page}: {obstacle}. Choose another name.")
    tables = [column_names(source) for source in config.test_files] if config.report_by else []
    if tables and all(tables):
        names = list(dict.fromkeys(name for table in tables for name in table or ()))
        for column in config.report_by:
            if not find_column(column, names):
                raise FlagError(
                    f"--report_by {column}: no test manifest has that column. "
                    f"Choose from {', '.join(map(repr, names))}."
                )


class Reporter:
    def __init__(self, config: SttConfig, alphabet: Alphabet) -> None:
        self._config = config
        self._alphabet = alphabet
        self._sets: list[TestedSet] = []
        self._results: list[SetResult] = []

    def add(self, result: SetResult, rows: Sequence[Sample]) -> None:
        """`rows` has the manifest's row for each of the result's samples."""
        self._results.append(in_report_order(result, self._alphabet.bytes_mode))
        log.plain(format_report(self._results[-1], self._config.report_count))
        analysis = Analysis.of(result, self._alphabet.tags)
        sections = [format_analysis(analysis, with_confusions=self._config.report_count > 0)]
        breakdowns = []
        for column in self._config.report_by:
            if values := column_values(column, rows):
                breakdowns.append(Breakdown.of(result, column, values))
                sections.append(format_breakdown(breakdowns[-1]))
            else:
                log.warn(f"--report_by {column}: {result.name} has no such column.")
        log.plain(without_control_characters("\n".join(sections)))
        self._sets.append(TestedSet(analysis, breakdowns, rows))

    def finish(self) -> list[SetResult]:
        """Each set's results, in the order of its report."""
        if self._config.test_output_file:
            write_results(self._config.test_output_file, self._results)
        if path := self._config.report_html:
            page = render_report(self._sets, self._alphabet.tags, Path(path))
            write_atomically(path, page.encode("utf-8", "backslashreplace"))
            log.info(f"Wrote the report to {path}.")
        return self._results
