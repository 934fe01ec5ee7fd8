"""Paths, marks and small helpers that tests share."""

import os
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "data" / "demo"
SHARED = ROOT.parent / "shared"
FIXTURES = SHARED / "compat" / "fixtures"
AN4 = SHARED / "data" / "an4"
PEER_PYTHON = Path(os.environ.get("COQUI_STT_PEER", "no-peer")) / "bin" / "python"

needs_shared = pytest.mark.skipif(not FIXTURES.is_dir(), reason="needs the ../shared folder")
needs_peer = pytest.mark.skipif(
    not PEER_PYTHON.exists(), reason="needs COQUI_STT_PEER, an environment with Coqui STT 1.4"
)


def needs_posix(what):
    """Skip a test on Windows, and name what Windows lacks for it."""
    return pytest.mark.skipif(os.name != "posix", reason=f"Windows has no {what}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def module_command(name, *args):
    return [sys.executable, "-m", f"coqui_stt_training.{name}", *map(str, args)]


def run_module(name, *args, env=None, cwd=None):
    return subprocess.run(
        module_command(name, *args),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=280,
    )


def write_wav(path, samples, rate=16000):
    soundfile.write(path, np.asarray(samples), rate, subtype="PCM_16")
    return path


def with_peak_memory(function):
    """Return the function's result, and the most bytes that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
