"""Error rates, and the reports on them."""
