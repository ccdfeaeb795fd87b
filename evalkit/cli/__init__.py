"""The command line. Each module here is one command: it defines ``command``, or ``app`` for a group."""
