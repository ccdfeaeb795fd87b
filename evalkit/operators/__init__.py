"""Formulas for the FLOPs and bytes of an operator, such as a GEMM or attention, from its shape.

To add an operator, define an ``Operator`` beside its relatives and name it in ``shapes.OPERATORS``.
"""
