"""Finding, choosing, reading and writing checkpoints."""
