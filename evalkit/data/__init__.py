"""The measurements table: its columns and roles, reading it, and auditing it."""
