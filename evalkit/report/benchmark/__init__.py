"""The figures, tables, findings and page of a benchmark, made from its tables of scores."""
