"""Training on speech without transcripts, which the model itself or a teacher labels."""
