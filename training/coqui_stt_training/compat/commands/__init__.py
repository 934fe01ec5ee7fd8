"""Coqui STT's commands that have no counterpart of ours."""
