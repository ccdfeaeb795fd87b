"""The YAML spec: its schema, reading it, and the specs that ship with evalkit."""
