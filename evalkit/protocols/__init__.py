"""Protocols: a split, and what a held-out row may show."""
