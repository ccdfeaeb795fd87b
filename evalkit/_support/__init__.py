"""Plumbing that every folder uses: errors, hashing, processes, output folders and formatting."""
