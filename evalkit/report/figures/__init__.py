"""One figure a file. Each has ``ORDER``, its place in the report, ``NEEDS``, what a run must have for it,
and ``plots(view)``, which yields a ``Plot`` for each picture that the run supports.
"""
