"""HTML pages that need no network: their common parts, and the audit's."""
