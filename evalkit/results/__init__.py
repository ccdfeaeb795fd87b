"""The run folder, the scores, and their statistics."""
