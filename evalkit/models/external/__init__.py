"""Scoring a simulator, or any other tool, beside the built-in models."""
