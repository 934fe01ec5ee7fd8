"""Whisper's encoder, under a CTC head."""
