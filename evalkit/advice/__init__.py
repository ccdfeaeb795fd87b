"""Work from a table that has no spec: guess its columns, and choose splits and models for it."""
