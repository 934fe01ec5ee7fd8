"""Annotation files of recordings: ELAN, Praat and subtitles."""
