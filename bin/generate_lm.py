#!/usr/bin/env python3
"""Coqui STT's generate_lm.py. See docs/scorers.md."""

from coqui_stt_training.base.command import run_command
from coqui_stt_training.compat.commands.scorer_programs import generate_lm

if __name__ == "__main__":
    run_command(generate_lm)
