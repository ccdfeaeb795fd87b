"""The measurements table: its columns and roles, its sources, its preparation and its checks."""
