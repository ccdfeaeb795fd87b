from ._support.errors import InputError as InputError
from ._support.errors import NotApplicable as NotApplicable
from .advice.load_dataset import load_dataset as load_dataset
from .data.datasets import Dataset as Dataset
from .data.table import Credit as Credit
from .engine.model_check import check_model as check_model
from .models.base import Model as Model
from .models.equations import AnalyticalModel as AnalyticalModel
from .models.equations import Terms as Terms
from .models.equations import added as added
from .models.equations import slowest as slowest
from .pipeline import run as run
from .prediction.fit import fit as fit
from .prediction.forecast import predict as predict
from .prediction.model import FittedModel as FittedModel
from .prediction.model import load_model as load_model
from .prediction.suggestions import suggest as suggest
from .results.folder import Run as Run
from .results.folder import load_run as load_run

__all__: list[str]
__version__: str

def _load_pyfunc(path: str) -> object: ...
