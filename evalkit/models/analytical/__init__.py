"""Models made of equations. Each module here defines ``MODEL``."""
