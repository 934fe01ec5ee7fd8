"""A Conformer with a CTC head, for training from scratch."""
