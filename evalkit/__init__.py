"""Compare analytical and machine-learning models of GPU kernel time.

The names in ``__init__.pyi`` are the Python interface, with the figure functions of
``evalkit.report``. Everything else may change between releases.
"""

import lazy_loader

__version__ = "0.3.0"

# Each name is imported on first use, to keep start-up quick. Type checkers read the same stub.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _load_pyfunc(path: str) -> object:
    """Load a saved model for MLflow, which calls the function of this name in the package."""
    return __getattr__("load_model")(path)
