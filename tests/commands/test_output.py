"""What every command does when it is slow, when its output is full, and when it is hung up on."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from coqui_stt_training.base import heartbeat, log
from coqui_stt_training.base.command import run_command
from coqui_stt_training.base.progress import Progress
from tests.support import DEMO

FULL = Path("/dev/full")
needs_full_device = pytest.mark.skipif(not FULL.exists(), reason="there is no /dev/full")


def run_into_a_full_disk(*words, errors_too=False):
    with FULL.open("w") as full:
        errors = full if errors_too else subprocess.PIPE
        done = subprocess.run([sys.executable, "-m", *words], stdout=full, stderr=errors, text=True)
    lines = (done.stderr or "").splitlines()
    return done.returncode, [line for line in lines if not line.startswith("I ")]


@needs_full_device
@pytest.mark.parametrize("errors_too", [False, True])
def test_a_full_output_gives_one_message(errors_too):
    words = ("coqui_stt_training.audit", "--train_files", DEMO / "dev.csv")
    message = (
        "E Standard output: No space left on device. Free some space, or write to another disk."
    )
    assert run_into_a_full_disk(*words, errors_too=errors_too) == (1, [message] * (not errors_too))


@needs_full_device
def test_another_error_is_not_hidden_by_a_full_output():
    code, (message,) = run_into_a_full_disk("coqui_stt_training.train", "--epoch_count", "1")
    assert code == 2 and "--epoch_count" in message


def test_a_hang_up_stops_a_command_unless_it_runs_under_nohup(capsys):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        run_command(lambda: signal.raise_signal(signal.SIGHUP))
        signal.signal(signal.SIGHUP, lambda *_: None)
        with pytest.raises(SystemExit, match="129"):
            run_command(lambda: signal.raise_signal(signal.SIGHUP))
    finally:
        signal.signal(signal.SIGHUP, before)
    assert capsys.readouterr().out == "E Stopped by SIGHUP.\n"


def wait_until(has_happened):
    assert any(time.sleep(0.01) or has_happened() for _ in range(6000))


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(heartbeat, "_SECONDS_OF_SILENCE", 0.01)


@pytest.mark.usefixtures("_impatient")
def test_silent_work_is_named_apart_from_the_result(capfd):
    def work():
        # As while TensorFlow loads.
        with heartbeat.activity("loading"), Path(os.devnull).open("w") as nowhere:
            original = os.dup(2)
            os.dup2(nowhere.fileno(), 2)
            try:
                wait_until(lambda: ": loading\n" in capfd.readouterr().err)
            finally:
                os.dup2(original, 2)
                os.close(original)
        with Progress("Test", 9, show=False) as progress:
            progress.update(4)
            wait_until(lambda: "| 4 of 9\n" in capfd.readouterr().err)
        log.plain("the transcript")

    threads = threading.enumerate()
    run_command(work)
    assert capfd.readouterr().out == "the transcript\n"
    assert threading.enumerate() == threads


@pytest.mark.usefixtures("_impatient")
def test_where_the_output_is_a_log_standard_error_stays_empty(capfd, monkeypatch):
    monkeypatch.setattr(sys, "__stdout__", sys.stdout)

    def work():
        log.info("The audit passed.")
        wait_until(lambda: "I Still working" in capfd.readouterr().out)

    run_command(work)
    assert not capfd.readouterr().err


@pytest.mark.usefixtures("_impatient")
def test_a_bar_is_redrawn_and_not_broken(capfd, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    with Progress("Test", 9), heartbeat.heartbeat():
        wait_until(lambda: terminal.getvalue().count("Test") > 3)
    assert not capfd.readouterr().err
