"""Fetching, reading and writing models in Hugging Face's layout."""
