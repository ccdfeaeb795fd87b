"""Fitted models and their predictions: the library side of `fit`, `load_model` and `predict`.

``fit``, ``model`` and ``inputs`` train any model and ask it about new rows. ``forecast`` does the
same with the pretrained hybrid, on the rows that ``workloads`` and ``targets`` prepare.
"""
