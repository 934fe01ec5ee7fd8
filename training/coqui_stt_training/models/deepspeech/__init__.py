"""Coqui STT's network."""
