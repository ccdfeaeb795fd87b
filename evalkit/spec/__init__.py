"""The YAML spec: its schema, and reading and writing it."""
