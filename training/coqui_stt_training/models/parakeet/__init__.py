"""Parakeet: a FastConformer encoder, with or without a CTC head."""
