"""Exports: the operations in terms of a few primitives, which each file format writes."""
