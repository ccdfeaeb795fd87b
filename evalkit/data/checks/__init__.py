"""Checks on loaded measurements: the audit, bad rows, and the leak guard."""
