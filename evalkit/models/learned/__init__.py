"""Models learned from the training rows. Each module here defines ``MODEL``."""
