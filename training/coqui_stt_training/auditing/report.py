"""--audit_report: every finding as JSON, or a page for a person."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from coqui_stt_training.auditing.audit import Audit
from coqui_stt_training.auditing.findings import Finding, Kind
from coqui_stt_training.auditing.page.render import render_page
from coqui_stt_training.auditing.run_files import json_bytes
from coqui_stt_training.auditing.summary import count_characters, summarise_sets
from coqui_stt_training.base.files import atomic_writer

FORMAT_VERSION = 1


def write_report(audit: Audit, path: Path) -> None:
    with atomic_writer(path) as file:
        if path.suffix.lower() == ".json":
            _write_json(audit, file)
        else:
            file.write(render_page(audit, path).encode("utf-8", "backslashreplace"))


def _write_json(audit: Audit, file: BinaryIO) -> None:
    head = {
        "format_version": FORMAT_VERSION,
        "passed": not audit.refusals,
        "sets": [asdict(summary) for summary in summarise_sets(audit)],
        "characters": [asdict(count) for count in count_characters(audit)],
        "kinds": [
            {
                "kind": group.kind.name,
                "severity": group.kind.severity,
                "title": group.kind.title,
                "count": group.count,
                "notes": group.notes,
                "remedy": group.kind.remedy or None,
            }
            for group in audit.findings
        ],
    }
    # A finding on each line: a million need no second copy in memory, and grep works.
    file.write(b"{\n")
    for key, value in head.items():
        file.write(b"%s: %s,\n" % (json_bytes(key), json_bytes(value)))
    file.write(b'"findings": [')
    separator = b"\n"
    for group in audit.findings:
        for finding in group.findings:
            file.write(separator + json_bytes(_as_record(group.kind, finding)))
            separator = b",\n"
    file.write(b"\n]\n}\n")


def _as_record(kind: Kind, finding: Finding) -> dict[str, Any]:
    sample = finding.sample
    return {
        "kind": kind.name,
        "severity": kind.severity,
        "manifest": finding.manifest,
        "line": finding.line,
        "audio": sample.id if sample else None,
        "transcript": sample.transcript if sample else None,
        "detail": finding.detail,
    }
