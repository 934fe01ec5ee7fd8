"""Coqui STT's formats and commands, translated at the edge."""
