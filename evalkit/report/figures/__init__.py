"""The figures of a run's report, one kind in each module.

A module has:

- ``figure_specs(view)``, which yields a ``FigureSpec`` for each figure that the run supports;
- ``ORDER``, its position in the report;
- ``NEEDS``, which completes the message "It needs ..." when the run supports none;
- ``TAKES_BY = True``, if it uses the option ``by``;
- ``ON_REQUEST = True``, if it is drawn only when ``--figure`` names it.

The module is found by its name. Add a line to ``report/__init__.pyi`` for its public function.
"""
