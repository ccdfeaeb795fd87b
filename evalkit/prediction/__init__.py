"""Fitted models, and the times that they predict: `fit`, `load_model` and `predict`."""
