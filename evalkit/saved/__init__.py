"""The folder in which a fitted model is saved, which is also an MLflow model."""

# The `MLmodel` file of format 1 names this package as the module that loads the model.
from evalkit import _load_pyfunc as _load_pyfunc
