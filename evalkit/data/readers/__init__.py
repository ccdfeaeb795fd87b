"""Read a user's own table, from the bytes of its file to rows in evalkit's names and units.

The steps are in this order: ``files`` opens the file, ``layout`` finds its header and rows,
``sheet`` holds the cells, ``columns`` decides what each column means, and ``user_table`` converts
the values. ``quantities``, ``titles``, ``dimensions`` and ``launch_shapes`` know how people spell
things.
"""
