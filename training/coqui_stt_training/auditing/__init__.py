"""The audit: everything that is checked before a run starts."""
