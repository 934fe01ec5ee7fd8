"""Transcribing recordings of any length: what to read, and the files to write."""
